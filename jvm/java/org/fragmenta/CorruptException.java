package org.fragmenta;

/** A file is missing or damaged. */
public final class CorruptException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public CorruptException(String message) {
    super(message);
  }
}
