package org.fragmenta;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * The functions of the native library. {@code jvm/native/src/lib.rs} describes how a call works.
 */
final class Native {
  static {
    load();
  }

  private Native() {}

  /** Starts a call with a request in JSON, and returns the call's handle. */
  static native long start(byte[] request);

  /** Returns the call's next message, or null if none arrives soon. */
  static native byte[] receive(long call);

  /**
   * Fills a direct buffer from its start. Returns the count, which is 0 if nothing arrives soon,
   * and -1 at the end.
   */
  static native int read(long call, ByteBuffer direct);

  /** Passes bytes to the call, and returns false if it has ended. */
  static native boolean write(long call, byte[] bytes);

  /** Like {@link #write}, with the whole capacity of a direct buffer. */
  static native boolean writeBuffer(long call, ByteBuffer direct);

  static native void cancel(long call);

  /** Frees a handle of any kind. For a call, this cancels it, and waits for its end. */
  static native void close(long handle);

  /** The JVM loads a library only from a file, so this copies it out of the jar. */
  private static void load() {
    String name = System.mapLibraryName("fragmenta_jvm");
    String platform = System.getProperty("os.arch");
    try (InputStream library = Native.class.getResourceAsStream(platform + "/" + name)) {
      if (library == null) {
        throw new UnsatisfiedLinkError(
            "the jar has no "
                + name
                + " for "
                + platform
                + "; run jvm/build on this kind of machine");
      }
      // Only this user can enter the folder, so nobody else can swap the file.
      Path file = Files.createTempDirectory("fragmenta").resolve(name);
      try {
        Files.copy(library, file);
        System.load(file.toAbsolutePath().toString());
      } finally {
        Files.deleteIfExists(file);
        Files.delete(file.getParent());
      }
    } catch (IOException cause) {
      throw new UncheckedIOException("cannot copy " + name + " to java.io.tmpdir", cause);
    }
  }
}
