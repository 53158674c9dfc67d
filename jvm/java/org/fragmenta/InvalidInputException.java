package org.fragmenta;

/** The request is wrong, or names an object that is closed. Repeating it fails again. */
public final class InvalidInputException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public InvalidInputException(String message) {
    super(message);
  }
}
