package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.channels.ReadableByteChannel;
import java.nio.channels.WritableByteChannel;
import java.util.List;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.ipc.ArrowStreamReader;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * A request that the native library is working on. As a channel, it takes and gives rows in Arrow's
 * IPC format.
 */
final class Call implements ReadableByteChannel, WritableByteChannel {
  private static final System.Logger LOG = System.getLogger("org.fragmenta");

  /**
   * Arrow reads the small headers of its messages into heap buffers. They pass through this one.
   */
  private static final ThreadLocal<ByteBuffer> HEADERS =
      ThreadLocal.withInitial(() -> ByteBuffer.allocateDirect(4096));

  private final Handle handle;

  private boolean isOpen = true;
  private boolean hasEnded;

  Call(String kind, Object arguments) {
    this.handle =
        new Handle("reader or writer", Native.start(Json.write(Json.object(kind, arguments))));
    // The request's handles must not be freed before the native library has looked them up.
    Reference.reachabilityFence(arguments);
  }

  /** Makes a request that neither takes nor gives rows, and returns its reply. */
  static JsonNode ask(String kind, Object arguments) {
    try (Call call = new Call(kind, arguments)) {
      return call.reply();
    }
  }

  /** Makes a request that takes rows, and returns its reply. */
  static JsonNode ask(String kind, Object arguments, ArrowReader rows) {
    try (ChangeWriter writer = new ChangeWriter(kind, arguments, root(rows), rows)) {
      while (rows.loadNextBatch()) {
        writer.writeBatch();
      }
      return writer.end();
    } catch (IOException cause) {
      throw unreadable(cause);
    }
  }

  /** Makes a request that takes only columns, and returns its reply. */
  static JsonNode ask(String kind, Object arguments, Schema columns) {
    // Arrow needs an allocator even for no rows. A separate one leaves the user's untouched.
    try (BufferAllocator allocator = new RootAllocator();
        VectorSchemaRoot empty = VectorSchemaRoot.create(columns, allocator);
        ChangeWriter writer = new ChangeWriter(kind, arguments, empty, null)) {
      return writer.end();
    }
  }

  static VectorSchemaRoot root(ArrowReader rows) {
    try {
      return rows.getVectorSchemaRoot();
    } catch (IOException cause) {
      throw unreadable(cause);
    }
  }

  static FragmentaException unreadable(IOException cause) {
    FragmentaException error =
        new InvalidInputException("the rows cannot be read: " + cause.getMessage());
    error.initCause(cause);
    return error;
  }

  /** Makes a request that gives rows. If it has tasks, they go to {@code executor}. */
  static ArrowReader rows(
      String kind, Object arguments, TaskExecutor executor, BufferAllocator allocator) {
    Call call = new Call(kind, arguments);
    try {
      for (JsonNode reply = call.reply(); reply.has("tasks"); reply = call.reply()) {
        call.runTasks(Json.list(reply.get("tasks"), Json::bytes), executor);
      }
      return call.reader(allocator);
    } catch (Throwable error) {
      call.close();
      throw error;
    }
  }

  private ArrowReader reader(BufferAllocator allocator) {
    return new ArrowStreamReader(this, allocator) {
      /**
       * Each read starts here. On a closed reader, Arrow would throw a {@code
       * NullPointerException}.
       */
      @Override
      protected void ensureInitialized() throws IOException {
        handle.id();
        super.ensureInitialized();
      }
    };
  }

  private void runTasks(List<byte[]> tasks, TaskExecutor executor) {
    List<byte[]> results = executor.run(tasks);
    if (results.size() != tasks.size()) {
      throw new InvalidInputException(
          "the executor returned " + results.size() + " results for " + tasks.size() + " tasks");
    }
    results.forEach(result -> Native.write(handle.id(), result));
  }

  /** Waits for the next message, and logs its warnings. */
  JsonNode reply() {
    try {
      byte[] message;
      do {
        cancelIfInterrupted();
        message = Native.receive(handle.id());
      } while (message == null);
      JsonNode reply = Json.read(message);
      reply
          .path("warnings")
          .forEach(warning -> LOG.log(System.Logger.Level.WARNING, warning.asText()));
      return reply;
    } finally {
      Reference.reachabilityFence(handle);
    }
  }

  /**
   * The call's outcome still arrives after this, so the caller learns whether a write was
   * committed.
   */
  private void cancelIfInterrupted() {
    if (Thread.currentThread().isInterrupted()) {
      Native.cancel(handle.id());
    }
  }

  @Override
  public int read(ByteBuffer target) {
    ByteBuffer direct = target.isDirect() ? target.slice() : HEADERS.get();
    direct = direct.slice(0, Math.min(direct.capacity(), target.remaining()));
    int count = 0;
    while (count == 0 && target.hasRemaining()) {
      cancelIfInterrupted();
      count = Native.read(handle.id(), direct);
    }
    Reference.reachabilityFence(handle);
    if (count > 0 && target.isDirect()) {
      target.position(target.position() + count);
    } else if (count > 0) {
      target.put(direct.limit(count));
    }
    return count;
  }

  @Override
  public int write(ByteBuffer source) {
    int count = source.remaining();
    if (!isOpen) {
      // Arrow writes the end of a stream when it frees the stream's memory.
      source.position(source.limit());
      hasEnded = true;
      return count;
    }
    cancelIfInterrupted();
    boolean isRunning;
    if (source.isDirect() && count > 0) {
      isRunning = Native.writeBuffer(handle.id(), source.slice());
      source.position(source.limit());
    } else {
      byte[] bytes = new byte[count];
      source.get(bytes);
      isRunning = Native.write(handle.id(), bytes);
    }
    hasEnded |= !isRunning;
    return count;
  }

  /** Whether the call took no more input, because it has failed or needs none. */
  boolean hasEnded() {
    return hasEnded;
  }

  @Override
  public boolean isOpen() {
    return isOpen;
  }

  @Override
  public void close() {
    isOpen = false;
    handle.close();
  }
}
