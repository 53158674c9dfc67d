package org.fragmenta;

/** The write is committed and must not be repeated, but its rows are not indexed yet. */
public final class UnindexedException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public UnindexedException(String message) {
    super(message);
  }
}
