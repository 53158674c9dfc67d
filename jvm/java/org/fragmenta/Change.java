package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.Serializable;
import java.util.Collection;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * A prepared change, whose files no reader sees until {@link Dataset#commit}. It can be serialised,
 * and holds no credential. A vacuum removes the files of a change that is never committed.
 */
public class Change implements Serializable {
  private static final long serialVersionUID = 1;

  /** New rows, as the engine serialises them. */
  final byte[][] staged;

  /** Changes to existing rows, as the engine serialises them. */
  final byte[][] prepared;

  Change(byte[][] staged, byte[][] prepared) {
    this.staged = staged;
    this.prepared = prepared;
  }

  Change(Change other) {
    this(other.staged, other.prepared);
  }

  static Change ofPrepared(JsonNode reply) {
    return new Change(
        new byte[0][], Json.list(reply.get("prepared"), Json::bytes).toArray(byte[][]::new));
  }

  /** Returns one change that does what all of {@code changes} do. */
  public static Change join(Collection<? extends Change> changes) {
    if (changes.stream().anyMatch(Objects::isNull)) {
      throw new InvalidInputException(
          "a change is null; where Fragment.deleteRows returned null, commit Fragment.delete() in its place");
    }
    return new Change(
        changes.stream().flatMap(change -> Stream.of(change.staged)).toArray(byte[][]::new),
        changes.stream().flatMap(change -> Stream.of(change.prepared)).toArray(byte[][]::new));
  }

  /** Returns whether committing this would do nothing. */
  public final boolean isEmpty() {
    return staged.length == 0 && prepared.length == 0;
  }
}
