package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.arrow.vector.util.Text;

/**
 * A set of tables in a folder or an object store, and a SQL session on it.
 *
 * <pre>{@code
 * try (Database db = Database.open("db")) {
 *   db.execute("CREATE TABLE users (id INT, name STRING); INSERT INTO users VALUES (?, ?)", 1, "Ada");
 * }
 * }</pre>
 */
public sealed class Database implements AutoCloseable permits Transaction {
  final Handle handle;
  private final Location location;
  private final BufferAllocator allocator;
  private volatile TaskExecutor executor;

  /** The allocator of the readers of a database that was given none. */
  private static final class Default {
    static final BufferAllocator ALLOCATOR = new RootAllocator();
  }

  private Database(long handle, Location location, BufferAllocator allocator) {
    this.handle = new Handle("database", handle);
    this.location = location;
    this.allocator = allocator;
  }

  /** Forks {@code parent}. Unless {@code isSerializable} is null, the fork begins a transaction. */
  Database(Database parent, String kind, Boolean isSerializable) {
    Object request = Json.object("database", parent.handle, "is_serializable", isSerializable);
    this.handle = new Handle(kind, Call.ask("fork", request).asLong());
    this.location = parent.location;
    this.allocator = parent.allocator;
    this.executor = parent.executor;
  }

  /**
   * Opens the database in a folder or at an address. If none is there, the first write creates it.
   */
  public static Database open(String address) {
    return open(Location.of(address), null);
  }

  /**
   * Opens a database whose readers take their memory from {@code allocator}, or with null from a
   * shared one.
   */
  public static Database open(Location location, BufferAllocator allocator) {
    JsonNode opened =
        Call.ask(
            "open", Json.object("location", location.address(), "storage", location.storage.all()));
    Location resolved =
        new Location(opened.get("address").asText(), location.storage, location.memoryLimit());
    Database database = new Database(opened.get("handle").asLong(), resolved, allocator);
    if (location.memoryLimit() != null) {
      database.execute(Sql.format("SET memory_limit = %s", Sql.literal(location.memoryLimit())));
    }
    return database;
  }

  static BufferAllocator orDefault(BufferAllocator allocator) {
    return allocator == null ? Default.ALLOCATOR : allocator;
  }

  /** Returns the location, in a form that does not depend on the working directory. */
  public Location location() {
    return location;
  }

  /**
   * Returns a handle with the same caches. It starts with this one's settings, and has its own
   * temporary tables.
   */
  public Database fork() {
    return new Database(this, "database", null);
  }

  /** Makes later statements run their tasks on {@code executor}, or with null in this process. */
  public void setExecutor(TaskExecutor executor) {
    this.executor = executor;
  }

  /**
   * Runs a task that a {@link TaskExecutor} was given, and returns its result. It commits nothing.
   */
  public byte[] runTask(byte[] task) {
    return Json.bytes(Call.ask("run_task", Json.object("database", handle, "task", task)));
  }

  /** Starts a transaction under snapshot isolation. */
  public Transaction begin() {
    return new Transaction(this, false);
  }

  /**
   * Starts a transaction that also conflicts if a concurrent commit changes anything that it read.
   */
  public Transaction beginSerializable() {
    return new Transaction(this, true);
  }

  /**
   * Runs statements up to the first error, and streams the rows of the last. {@link Sql} lists the
   * types of values.
   */
  public ArrowReader sql(String text, Object... values) {
    return sql(Sql.of(text, values), false);
  }

  /**
   * Like {@link #sql(String, Object...)}. It can give {@linkplain ScanOptions.Builder#portableTypes
   * portable types}.
   */
  public ArrowReader sql(Sql sql, boolean portableTypes) {
    TaskExecutor runner = executor;
    Integer workers = runner == null ? null : Math.max(runner.workers(), 1);
    Object request =
        Json.object(
            "database",
            handle,
            "sql",
            Sql.json(sql),
            "workers",
            workers,
            "is_portable",
            portableTypes);
    return Call.rows("sql", request, runner, orDefault(allocator));
  }

  /**
   * Like {@link #sql(String, Object...)}, but returns all the rows, each as a map from its columns'
   * names to Java objects.
   */
  public List<Map<String, Object>> execute(String text, Object... values) {
    return execute(Sql.of(text, values));
  }

  /** Like {@link #execute(String, Object...)}. */
  public List<Map<String, Object>> execute(Sql sql) {
    List<Map<String, Object>> rows = new ArrayList<>();
    try (ArrowReader reader = sql(sql, true)) {
      VectorSchemaRoot batch = reader.getVectorSchemaRoot();
      while (reader.loadNextBatch()) {
        IntStream.range(0, batch.getRowCount()).forEach(row -> rows.add(row(batch, row)));
      }
    } catch (IOException cause) {
      throw Call.unreadable(cause);
    }
    return rows;
  }

  private static Map<String, Object> row(VectorSchemaRoot batch, int row) {
    Map<String, Object> cells = new LinkedHashMap<>();
    for (FieldVector column : batch.getFieldVectors()) {
      Object value = column.getObject(row);
      cells.put(column.getName(), value instanceof Text ? value.toString() : value);
    }
    return cells;
  }

  /**
   * Returns the portable columns of a table, view or table function, followed by the hidden columns
   * that {@code hidden} names.
   */
  public Schema columnsOf(Sql relation, String... hidden) {
    List<Sql> items =
        Stream.concat(Stream.of(Sql.of("*")), Stream.of(hidden).map(Sql::name)).toList();
    try (ArrowReader empty =
        sql(Sql.format("SELECT %s FROM %s LIMIT 0", Sql.join(", ", items), relation), true)) {
      return empty.getVectorSchemaRoot().getSchema();
    } catch (IOException cause) {
      throw Call.unreadable(cause);
    }
  }

  /** Returns the names of the namespaces. */
  public List<String> namespaces() {
    return execute("SHOW NAMESPACES").stream().map(row -> (String) row.get("namespace")).toList();
  }

  /** Returns the names of the tables and materialized views in a namespace. */
  public List<String> tableNames(String namespace) {
    return names(namespace, false);
  }

  /** Returns the names of the plain views in a namespace, which only SQL can read. */
  public List<String> viewNames(String namespace) {
    return names(namespace, true);
  }

  private List<String> names(String namespace, boolean areViews) {
    return execute(Sql.format("SHOW TABLES IN %s", Sql.name(namespace))).stream()
        .filter(row -> row.get("table_type").equals("VIEW") == areViews)
        .map(row -> (String) row.get("table_name"))
        .toList();
  }

  /** Opens the latest version of {@code table} or {@code namespace.table}. */
  public Dataset dataset(String name) {
    return dataset(TableName.parse(name), null);
  }

  /** Opens a version of a table, or with null the latest. */
  public Dataset dataset(TableName name, AsOf asOf) {
    return dataset(name, asOf, null, Map.of(), allocator);
  }

  /** Opens the latest version of a table, or returns nothing if it is missing or a plain view. */
  public Optional<Dataset> findDataset(TableName name) {
    try {
      return Optional.of(dataset(name, null));
    } catch (NotFoundException missing) {
      return Optional.empty();
    } catch (InvalidInputException refusal) {
      if (viewNames(name.namespace()).stream().noneMatch(name.table()::equalsIgnoreCase)) {
        throw refusal;
      }
      return Optional.empty();
    }
  }

  Dataset dataset(
      TableName name, AsOf asOf, String id, Map<String, String> overrides, BufferAllocator memory) {
    Object request =
        Json.object(
            "database",
            handle,
            "name",
            name,
            "as_of",
            AsOf.json(asOf),
            "id",
            id,
            "properties",
            overrides);
    return new Dataset(Call.ask("dataset", request), shareableLocation(), overrides, memory);
  }

  /** Returns where other processes find this handle's tables, or null if they cannot. */
  Location shareableLocation() {
    return location;
  }

  /**
   * Creates a table with no rows. The same commit has {@code changes}, for rules that Arrow's types
   * cannot state.
   */
  public Dataset createTable(
      TableName name, Schema columns, WriteParams params, SchemaChange... changes) {
    return define(name, creation(name, params, false), columns, changes);
  }

  /** Creates a table with its first rows. */
  public Dataset createTable(TableName name, ArrowReader rows, WriteParams params) {
    Call.ask("create_table", creation(name, params, false), rows);
    return dataset(name, null);
  }

  /**
   * Creates a table with no rows, or gives an existing one these columns and no rows in a new
   * version.
   */
  public Dataset replaceTable(
      TableName name, Schema columns, WriteParams params, SchemaChange... changes) {
    return define(name, creation(name, params, true), columns, changes);
  }

  private Dataset define(
      TableName name, Map<String, Object> request, Schema columns, SchemaChange[] changes) {
    atomically(
        1 + changes.length,
        database -> {
          request.put("database", database.handle);
          Call.ask("create_table", request, columns);
          Stream.of(changes).forEach(change -> change.apply(database, name));
        });
    return dataset(name, null);
  }

  /** Changes a table's columns and properties, in one commit. */
  public void alterTable(TableName name, List<SchemaChange> changes) {
    atomically(changes.size(), database -> changes.forEach(change -> change.apply(database, name)));
  }

  /** Runs {@code work} in a transaction, if it would otherwise make several commits. */
  private void atomically(int commits, Consumer<Database> work) {
    if (commits < 2 || this instanceof Transaction) {
      work.accept(this);
      return;
    }
    try (Transaction transaction = begin()) {
      work.accept(transaction);
      transaction.commit();
    }
  }

  private Map<String, Object> creation(TableName name, WriteParams params, boolean replaces) {
    return Json.object(
        "database", handle, "name", name, "params", params.json(), "replaces", replaces);
  }

  /**
   * Starts a new table whose first rows many processes write. No reader sees it before it is
   * published.
   */
  public TableDraft draftTable(TableName name, Schema columns, WriteParams params) {
    Object request =
        Json.object("database", handle, "name", name, "step", Json.object("start", params.json()));
    return new TableDraft.NewTable(location, name, Call.ask("draft", request, columns).asText());
  }

  /** Closes this handle. The datasets and readers that it returned stay usable. */
  @Override
  public void close() {
    handle.close();
  }
}
