package org.fragmenta;

/** A write would break a key or a check. */
public final class ConstraintException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public ConstraintException(String message) {
    super(message);
  }
}
