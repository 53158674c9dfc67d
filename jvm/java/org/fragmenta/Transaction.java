package org.fragmenta;

/**
 * Changes to any tables that commit together, or not at all. It reads one snapshot, and its own
 * writes. Closing it before {@link #commit} rolls it back.
 */
public final class Transaction extends Database {
  private boolean isClosed;

  Transaction(Database database, boolean isSerializable) {
    super(database, "transaction", isSerializable);
  }

  /**
   * Commits, and ends the transaction. After a {@link ConflictException}, it may be run again from
   * its start.
   */
  public void commit() {
    Call.ask("commit_transaction", handle);
  }

  /** Fails, because a transaction has one session. */
  @Override
  public Database fork() {
    throw new UnsupportedException("a fork of a transaction is not supported");
  }

  @Override
  Location shareableLocation() {
    return null;
  }

  @Override
  public void close() {
    if (!isClosed) {
      isClosed = true;
      try {
        Call.ask("roll_back", handle);
      } finally {
        super.close();
      }
    }
  }
}
