package org.fragmenta;

import java.lang.ref.Cleaner;

/**
 * An object in the native library. It is freed when it is closed, or else when it becomes
 * unreachable.
 */
final class Handle implements AutoCloseable {
  private static final Cleaner CLEANER = Cleaner.create();

  private final String kind;
  private final long id;
  private final Cleaner.Cleanable cleanup;
  private volatile boolean isClosed;

  Handle(String kind, long id) {
    this.kind = kind;
    this.id = id;
    this.cleanup = CLEANER.register(this, () -> Native.close(id));
  }

  /** Returns the number by which requests name the object. */
  long id() {
    if (isClosed) {
      throw new InvalidInputException("the " + kind + " is closed");
    }
    return id;
  }

  @Override
  public void close() {
    isClosed = true;
    cleanup.clean();
  }
}
