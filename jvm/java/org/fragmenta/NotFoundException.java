package org.fragmenta;

/** The request names something that does not exist. */
public final class NotFoundException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public NotFoundException(String message) {
    super(message);
  }
}
