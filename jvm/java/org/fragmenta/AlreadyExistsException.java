package org.fragmenta;

/** The name is already in use. */
public final class AlreadyExistsException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public AlreadyExistsException(String message) {
    super(message);
  }
}
