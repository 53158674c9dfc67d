package org.fragmenta;

/** The disk or the network failed. */
public final class StorageException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public StorageException(String message) {
    super(message);
  }
}
