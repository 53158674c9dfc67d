package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * One version of a table. Later commits do not change what it reads.
 *
 * <p>A change has two steps. Any threads or processes prepare {@link Change}s, for example through
 * a {@link Fragment}. Then {@link #commit} publishes them all at once. Committing the same changes
 * a second time has no effect.
 */
public final class Dataset implements AutoCloseable {
  final Handle handle;
  private final JsonNode description;
  private final Location location;
  private final Map<String, String> overrides;
  private final BufferAllocator allocator;

  Dataset(
      JsonNode description,
      Location location,
      Map<String, String> overrides,
      BufferAllocator allocator) {
    this.handle = new Handle("dataset", description.get("handle").asLong());
    this.description = description;
    this.location = location;
    this.overrides = overrides;
    this.allocator = allocator;
  }

  /** Opens the latest version of the table at {@code uri}, such as {@code /data/db/users}. */
  public static Dataset open(String uri) {
    return open(uri, null);
  }

  /** Like {@link #open(String)}. Readers take their memory from {@code allocator}. */
  public static Dataset open(String uri, BufferAllocator allocator) {
    return DatasetUri.parse(uri, Map.of()).open(null, allocator);
  }

  /** Creates a table with no rows at {@code uri}. */
  public static Dataset create(
      BufferAllocator allocator, String uri, Schema columns, WriteParams params) {
    DatasetUri parsed = DatasetUri.parse(uri, params.getStorageOptions());
    parsed.location().shared().createTable(parsed.name(), columns, params).close();
    return parsed.open(null, allocator);
  }

  /** Opens the latest version of the same table. */
  public Dataset latest() {
    return new Dataset(Call.ask("latest", handle), location, overrides, allocator);
  }

  /**
   * Returns a reference by which other processes can open this version. See {@link Location} for
   * credentials.
   */
  public DatasetReference reference() {
    if (location == null) {
      throw new InvalidInputException("other processes cannot open a dataset of a transaction");
    }
    return new DatasetReference(
        location, name(), description.get("id").asText(), version(), overrides);
  }

  /** Returns the allocator of this dataset's readers. */
  public BufferAllocator allocator() {
    return Database.orDefault(allocator);
  }

  /** Returns the table's name. */
  public TableName name() {
    return Json.as(description.get("name"), TableName.class);
  }

  /** Returns the version's number. */
  public long version() {
    return description.get("version").asLong();
  }

  /** Returns the columns. */
  public Schema getSchema() {
    return Json.schema(Json.bytes(description.get("schema")));
  }

  /** Returns the columns in {@linkplain ScanOptions.Builder#portableTypes portable types}. */
  public Schema getPortableSchema() {
    return Json.schema(Json.bytes(description.get("portable_schema")));
  }

  /** Returns the rules of each column, in the order of the schema. */
  public List<ColumnInfo> getColumns() {
    return Json.list(description.get("columns"), column -> Json.as(column, ColumnInfo.class));
  }

  /**
   * Returns one row in portable types, with each default that is the same for all rows of a
   * statement.
   */
  public ArrowReader constantDefaults() {
    return Call.rows("defaults", handle, null, allocator());
  }

  /** Returns the columns that the table is partitioned by. */
  public List<String> getPartitionColumns() {
    return Json.list(description.get("partition_columns"), JsonNode::asText);
  }

  /** Returns the table's properties. */
  public Map<String, String> getProperties() {
    Map<String, String> properties = new TreeMap<>();
    description
        .get("properties")
        .properties()
        .forEach(entry -> properties.put(entry.getKey(), entry.getValue().asText()));
    return properties;
  }

  /** Returns the number of rows. */
  public long countRows() {
    try (Scanner scanner = newScan()) {
      return scanner.countRows();
    }
  }

  /** Returns the fragments, in the table's order. */
  public List<Fragment> getFragments() {
    return Json.list(
        Call.ask("fragments", Json.object("dataset", handle)), each -> new Fragment(this, each));
  }

  /** Returns the fragment with this id. */
  public Fragment getFragment(int id) {
    return new Fragment(this, id);
  }

  /** Starts a scan of all rows and columns. */
  public Scanner newScan() {
    return newScan(new ScanOptions.Builder().build());
  }

  /** Starts a scan. */
  public Scanner newScan(ScanOptions options) {
    return new Scanner(this, options);
  }

  /** Returns whether a scan takes {@code filter}. It may be too large, for example. */
  public boolean accepts(Sql filter) {
    try (Scanner scanner = newScan(new ScanOptions.Builder().filter(filter).build())) {
      scanner.schema();
      return true;
    } catch (InvalidInputException | UnsupportedException refusal) {
      return false;
    }
  }

  /** Finds the best {@code count} rows. */
  public ScoredGlobalIndexResult search(Search search, int count) {
    return search(search, count, null);
  }

  /** Finds the best {@code count} rows among those that pass {@code filter}. */
  public ScoredGlobalIndexResult search(Search search, int count, Sql filter) {
    Object request =
        Json.object(
            "dataset", handle, "query", search.json(), "count", count, "filter", Sql.json(filter));
    return new ScoredGlobalIndexResult(Call.ask("search", request).get("hits"));
  }

  /**
   * Opens a writer of new fragments, which takes its batches from {@code root}.
   *
   * @param filter the filter of the {@linkplain #overwrite(Collection, Sql) overwrite} that the
   *     rows are for, which each row must pass, or null
   */
  public ChangeWriter newFragments(VectorSchemaRoot root, WriteParams params, Sql filter) {
    return new ChangeWriter("stage", staging(params, filter), root, null);
  }

  /** Writes new fragments with all of {@code rows}. */
  public List<FragmentMetadata> createFragments(ArrowReader rows, WriteParams params) {
    return FragmentMetadata.ofStaged(Call.ask("stage", staging(params, null), rows));
  }

  private Object staging(WriteParams params, Sql filter) {
    if (!params.getProperties().isEmpty()) {
      throw new InvalidInputException(
          "new fragments cannot set a table's properties; use ALTER TABLE");
    }
    return Json.object("dataset", handle, "params", params.json(), "filter", Sql.json(filter));
  }

  /** Opens a writer of a change to existing rows, which takes its batches from {@code root}. */
  public ChangeWriter newChange(RowChange kind, VectorSchemaRoot root) {
    Object request = Json.object("dataset", handle, "change", kind.name().toLowerCase(Locale.ROOT));
    return new ChangeWriter("prepare", request, root, null);
  }

  /** Starts to replace the table's columns and rows with rows that many processes write. */
  public TableDraft draftReplacement(Schema columns, WriteParams params) {
    return new TableDraft.Replacement(reference(), columns.serializeAsMessage(), params);
  }

  /**
   * Commits changes atomically, and opens the latest version, which has them. It conflicts only if
   * a concurrent commit has deleted a row that they change, or has written one of the cells that
   * they write or joined by.
   */
  public Dataset commit(Collection<? extends Change> changes) {
    return commit(changes, "plain");
  }

  /**
   * Like {@link #commit(Collection)}, for changes that a statement has derived from this version.
   * It also conflicts with any concurrent change to their rows and, if there are new rows, with any
   * concurrent insert or update.
   *
   * @param operation the commit's name in the table's history
   */
  public Dataset commitDerived(String operation, Collection<? extends Change> changes) {
    return commit(changes, Json.object("derived", operation));
  }

  /**
   * Replaces all rows of this version with new fragments. It conflicts if rows were changed since.
   */
  public Dataset overwrite(Collection<? extends Change> fragments) {
    return commit(fragments, Json.object("overwrite", Json.object("is_dynamic", false)));
  }

  /** Like {@link #overwrite(Collection)}, for only the rows that pass {@code filter}. */
  public Dataset overwrite(Collection<? extends Change> fragments, Sql filter) {
    return commit(
        fragments,
        Json.object("overwrite", Json.object("is_dynamic", false, "filter", Sql.json(filter))));
  }

  /** Like {@link #overwrite(Collection)}, for only the partitions that the new fragments are in. */
  public Dataset overwritePartitions(Collection<? extends Change> fragments) {
    return commit(fragments, Json.object("overwrite", Json.object("is_dynamic", true)));
  }

  /**
   * Deletes the files of changes that will not be committed. No commit of them may still be under
   * way.
   */
  public void discard(Collection<? extends Change> changes) {
    send(changes, "discard");
  }

  private Dataset commit(Collection<? extends Change> changes, Object mode) {
    long version = send(changes, mode).asLong();
    try {
      return latest();
    } catch (FragmentaException cause) {
      // Any other exception would say that nothing was committed.
      throw new UnknownOutcomeException(
          "version "
              + version
              + " of '"
              + name()
              + "' is committed, but cannot be opened: "
              + cause.getMessage());
    }
  }

  private JsonNode send(Collection<? extends Change> changes, Object mode) {
    Change all = Change.join(changes);
    return Call.ask(
        "commit",
        Json.object(
            "dataset", handle, "staged", all.staged, "prepared", all.prepared, "mode", mode));
  }

  /** Deletes the rows of the latest version that pass {@code filter}, and returns their number. */
  public long delete(Sql filter) {
    return Call.ask("delete", Json.object("dataset", handle, "filter", Sql.json(filter))).asLong();
  }

  @Override
  public void close() {
    handle.close();
  }
}
