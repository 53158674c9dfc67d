package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;

/**
 * Describes a fragment. If it came from creating or changing a fragment, it is also that change.
 */
public final class FragmentMetadata extends Change {
  private static final long serialVersionUID = 1;

  /** The id of a new fragment, which gets its real one when it is committed. */
  public static final int NO_ID = -1;

  /** One column of a partition's name, as in {@code dt=2026-06-18,city='a,b'}. */
  private static final Pattern PARTITION_VALUE =
      Pattern.compile("((?:'[^']*')+|[^,=]+)=((?:'[^']*')+|[^,]+)");

  private final int id;
  private final String partition;
  private final long physicalRows;
  private final long deletedRows;
  private final String[] files;

  FragmentMetadata(JsonNode json, Change change) {
    super(change);
    id = json.path("id").asInt(NO_ID);
    partition = json.path("partition").textValue();
    physicalRows = json.get("physical_rows").asLong();
    deletedRows = json.path("deleted_rows").asLong();
    files = Json.as(json.get("files"), String[].class);
  }

  /** Describes the same fragment as {@code other}, with a change. */
  FragmentMetadata(FragmentMetadata other, Change change) {
    super(change);
    id = other.id;
    partition = other.partition;
    physicalRows = other.physicalRows;
    deletedRows = other.deletedRows;
    files = other.files;
  }

  static List<FragmentMetadata> ofStaged(JsonNode reply) {
    return Json.list(
        reply,
        each ->
            new FragmentMetadata(
                each, new Change(new byte[][] {Json.bytes(each.get("staged"))}, new byte[0][])));
  }

  /** Returns the fragment's id, or {@link #NO_ID}. */
  public int getId() {
    return id;
  }

  /** Returns each partition column of a committed fragment, with its value as text or null. */
  public Map<String, String> getPartition() {
    Map<String, String> values = new LinkedHashMap<>();
    PARTITION_VALUE
        .matcher(Objects.requireNonNullElse(partition, ""))
        .results()
        .forEach(
            pair ->
                values.put(
                    unquoted(pair.group(1)),
                    pair.group(2).equals("NULL") ? null : unquoted(pair.group(2))));
    return values;
  }

  private static String unquoted(String word) {
    return word.startsWith("'") ? word.substring(1, word.length() - 1).replace("''", "'") : word;
  }

  /** Returns the number of rows, including deleted ones. Row indexes range over these. */
  public long getPhysicalRows() {
    return physicalRows;
  }

  /** Returns the number of deleted rows. */
  public long getNumDeletions() {
    return deletedRows;
  }

  /** Returns the number of rows that are not deleted. */
  public long getNumRows() {
    return physicalRows - deletedRows;
  }

  /**
   * Returns the names of the fragment's files, oldest first. Those of an update are listed once it
   * is committed.
   */
  public List<String> getFiles() {
    return List.of(files);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof FragmentMetadata that
        && id == that.id
        && deletedRows == that.deletedRows
        && Arrays.equals(files, that.files)
        && Arrays.deepEquals(prepared, that.prepared);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(files);
  }

  @Override
  public String toString() {
    return "fragment " + id + " with " + getNumRows() + " rows";
  }
}
