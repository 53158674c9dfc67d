package org.fragmenta;

/** Work that cannot spill to disk needs more memory than the limit allows. */
public final class MemoryLimitException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public MemoryLimitException(String message) {
    super(message);
  }
}
