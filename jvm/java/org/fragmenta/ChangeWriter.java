package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.dictionary.DictionaryProvider;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;

/**
 * Streams batches into files that no reader sees yet. Fill the root that it was opened with, call
 * {@link #writeBatch}, and repeat. Closing the writer before {@link #finish} deletes its files.
 */
public final class ChangeWriter implements AutoCloseable {
  private final Call call;
  private final ArrowStreamWriter stream;

  ChangeWriter(
      String kind, Object arguments, VectorSchemaRoot root, DictionaryProvider dictionaries) {
    this.call = new Call(kind, arguments);
    try {
      this.stream = new ArrowStreamWriter(root, dictionaries, call);
    } catch (RuntimeException cause) {
      call.close();
      throw new InvalidInputException("the columns cannot be sent: " + cause.getMessage());
    }
  }

  /** Writes the rows that the root holds now. The root may be refilled as soon as this returns. */
  public void writeBatch() {
    try {
      stream.writeBatch();
    } catch (IOException cause) {
      throw Call.unreadable(cause);
    }
    if (call.hasEnded()) {
      call.reply();
    }
  }

  /** Makes the files durable, and returns what a commit takes. */
  public Change finish() {
    JsonNode reply = end();
    return reply.isArray()
        ? Change.join(FragmentMetadata.ofStaged(reply))
        : Change.ofPrepared(reply);
  }

  /** Ends the rows, and returns the call's reply. */
  JsonNode end() {
    try {
      stream.end();
    } catch (IOException cause) {
      throw Call.unreadable(cause);
    }
    return call.reply();
  }

  @Override
  public void close() {
    // The call is closed first, because closing the stream marks the rows as complete.
    call.close();
    stream.close();
  }
}
