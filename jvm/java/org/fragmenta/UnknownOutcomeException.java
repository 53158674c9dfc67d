package org.fragmenta;

/** A commit may or may not have happened. Committing the same changes again is safe. */
public final class UnknownOutcomeException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public UnknownOutcomeException(String message) {
    super(message);
  }
}
