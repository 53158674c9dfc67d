package org.fragmenta;

/** A bug in Fragmenta. The request was not at fault. */
public final class InternalException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public InternalException(String message) {
    super(message);
  }
}
