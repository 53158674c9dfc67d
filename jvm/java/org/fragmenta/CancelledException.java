package org.fragmenta;

/** The thread was interrupted, and the work was cancelled. */
public final class CancelledException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public CancelledException(String message) {
    super(message);
  }
}
