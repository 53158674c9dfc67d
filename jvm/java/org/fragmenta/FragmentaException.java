package org.fragmenta;

/**
 * A failure of Fragmenta. Its subclass says what the caller can do next.
 *
 * <p>Nothing was committed, unless it is an {@link UnknownOutcomeException} or an {@link
 * UnindexedException}.
 */
public abstract class FragmentaException extends RuntimeException {
  private static final long serialVersionUID = 1;

  FragmentaException(String message) {
    super(message);
  }
}
