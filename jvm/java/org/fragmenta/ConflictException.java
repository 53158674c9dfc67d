package org.fragmenta;

/**
 * A concurrent commit changed what the request relied on. It may succeed from the latest version.
 */
public final class ConflictException extends FragmentaException {
  private static final long serialVersionUID = 1;

  /** Creates the exception with a message that names its cause. */
  public ConflictException(String message) {
    super(message);
  }
}
