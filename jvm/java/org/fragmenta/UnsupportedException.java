package org.fragmenta;

/** This release does not support the type, statement or feature. */
public final class UnsupportedException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public UnsupportedException(String message) {
    super(message);
  }
}
