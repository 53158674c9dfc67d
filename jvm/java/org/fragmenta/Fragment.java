package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * One fragment of a {@link Dataset}. The methods that create or change fragments commit nothing:
 * give their results to {@link Dataset#commit}.
 */
public final class Fragment {
  private static final String ROW_ID = "_rowid";

  private final Dataset dataset;
  private final FragmentMetadata metadata;

  /** Finds the fragment with this id. */
  public Fragment(Dataset dataset, int fragmentId) {
    this(
        dataset,
        Call.ask("fragments", Json.object("dataset", dataset.handle, "id", fragmentId)).get(0));
  }

  /**
   * Wraps metadata. If that holds a change, the fragment cannot be read or changed further before
   * the commit.
   */
  public Fragment(Dataset dataset, FragmentMetadata fragmentMetadata) {
    this.dataset = dataset;
    this.metadata =
        fragmentMetadata.isEmpty()
            ? new Fragment(dataset, fragmentMetadata.getId()).metadata
            : fragmentMetadata;
  }

  Fragment(Dataset dataset, JsonNode metadata) {
    this.dataset = dataset;
    this.metadata = new FragmentMetadata(metadata, Change.join(List.of()));
  }

  /**
   * Writes all rows of {@code stream} as new fragments of the table at {@code datasetUri}, which
   * must exist.
   */
  public static List<FragmentMetadata> create(
      String datasetUri, ArrowReader stream, WriteParams params) {
    try (Dataset dataset =
        DatasetUri.parse(datasetUri, params.getStorageOptions()).open(null, null)) {
      return dataset.createFragments(stream, params);
    }
  }

  /**
   * Writes the rows of {@code root} as new fragments of the table at {@code datasetUri}, which must
   * exist.
   */
  public static List<FragmentMetadata> create(
      String datasetUri, BufferAllocator allocator, VectorSchemaRoot root, WriteParams params) {
    try (Dataset dataset =
            DatasetUri.parse(datasetUri, params.getStorageOptions()).open(null, allocator);
        ChangeWriter writer = dataset.newFragments(root, params, null)) {
      writer.writeBatch();
      return FragmentMetadata.ofStaged(writer.end());
    }
  }

  /** Returns the fragment's id. */
  public int getId() {
    return metadata.getId();
  }

  /** Returns the fragment's row counts and files. */
  public FragmentMetadata metadata() {
    return metadata;
  }

  /** Returns the number of rows that are not deleted. */
  public int countRows() {
    return Math.toIntExact(metadata.getNumRows());
  }

  /** Starts a scan of the fragment's rows. */
  public Scanner newScan() {
    return newScan(new ScanOptions.Builder().build());
  }

  /** Starts a scan whose batches have at most {@code batchSize} rows. */
  public Scanner newScan(long batchSize) {
    return newScan(new ScanOptions.Builder().batchSize(batchSize).build());
  }

  /**
   * Starts a scan of this fragment. If {@code options} name fragments, they must name just this
   * one.
   */
  public Scanner newScan(ScanOptions options) {
    List<Integer> only = List.of(committedId());
    if (!options.getFragmentIds().orElse(only).equals(only)) {
      throw new InvalidInputException(
          "a scan of fragment " + getId() + " cannot name other fragments");
    }
    return dataset.newScan(new ScanOptions.Builder(options).fragmentIds(only).build());
  }

  /**
   * Prepares to delete the rows at these indexes, which count deleted rows too.
   *
   * @return the fragment after the delete, or null if no row would be left: then commit {@link
   *     #delete}
   */
  public FragmentMetadata deleteRows(List<Integer> rowIndexes) {
    if (rowIndexes.stream().anyMatch(index -> index == null || index < 0)) {
      throw new InvalidInputException("a row's index cannot be null or negative");
    }
    JsonNode reply = prepareDelete(rowIndexes);
    return reply.hasNonNull("fragment")
        ? new FragmentMetadata(reply.get("fragment"), Change.ofPrepared(reply))
        : null;
  }

  /** Prepares to delete all the fragment's rows. */
  public Change delete() {
    return Change.ofPrepared(prepareDelete(null));
  }

  private JsonNode prepareDelete(List<Integer> offsets) {
    return Call.ask(
        "prepare",
        change("delete_offsets", Json.object("fragment", committedId(), "offsets", offsets)));
  }

  /**
   * Prepares to add the columns of {@code stream}, except {@code rightOn}, by a left join. A row
   * with no match gets NULL. If several rows match, the last wins. {@code leftOn} may be {@code
   * _rowid} or {@code _rowaddr}.
   */
  public FragmentMergeResult mergeColumns(ArrowReader stream, String leftOn, String rightOn) {
    JsonNode reply = join(stream, leftOn, rightOn, true);
    List<Field> columns = new ArrayList<>(dataset.getSchema().getFields());
    for (Field added : Call.root(stream).getSchema().getFields()) {
      if (!added.getName().equals(rightOn)) {
        FieldType type =
            new FieldType(true, added.getType(), added.getDictionary(), added.getMetadata());
        columns.add(new Field(added.getName(), type, added.getChildren()));
      }
    }
    return new FragmentMergeResult(
        new FragmentMetadata(metadata, Change.ofPrepared(reply)), new Schema(columns));
  }

  /**
   * Like {@link #mergeColumns}, but updates existing columns. A row with no match keeps its values.
   */
  public FragmentUpdateResult updateColumns(ArrowReader stream, String leftOn, String rightOn) {
    JsonNode reply = join(stream, leftOn, rightOn, false);
    return new FragmentUpdateResult(
        new FragmentMetadata(metadata, Change.ofPrepared(reply)),
        Json.as(reply.get("columns"), String[].class));
  }

  /** Updates existing columns, by a join on {@code _rowid}. */
  public FragmentUpdateResult updateColumns(ArrowReader stream) {
    return updateColumns(stream, ROW_ID, ROW_ID);
  }

  private JsonNode join(ArrowReader rows, String leftOn, String rightOn, boolean addsColumns) {
    Object join =
        Json.object(
            "fragment",
            committedId(),
            "left_on",
            leftOn,
            "right_on",
            rightOn,
            "adds_columns",
            addsColumns);
    return Call.ask("prepare", change("join", join), rows);
  }

  private Object change(String kind, Object arguments) {
    return Json.object("dataset", dataset.handle, "change", Json.object(kind, arguments));
  }

  /**
   * Reads and changes start from the dataset's version, so they would miss a change that the
   * metadata holds.
   */
  private int committedId() {
    if (!metadata.isEmpty()) {
      throw new InvalidInputException(
          "this fragment has a change that is not committed; commit it first");
    }
    return getId();
  }
}
