import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.ipc.ArrowStreamReader;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.fragmenta.Change;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.Fragment;
import org.fragmenta.FragmentMetadata;
import org.fragmenta.Location;
import org.fragmenta.Scanner;
import org.fragmenta.TableName;
import org.fragmenta.WriteParams;

/**
 * Runs each {@code test…} method of a suite on a new database, and checks that it leaves no Arrow
 * memory.
 */
public abstract class Suite {
  static final Field ID = Field.nullable("id", new ArrowType.Int(64, true));
  static final Field NAME = Field.nullable("name", ArrowType.Utf8.INSTANCE);
  static final Schema USERS = new Schema(List.of(ID, NAME));
  static final WriteParams DEFAULTS = WriteParams.defaults();

  BufferAllocator allocator;
  Database db;
  String uri;

  Suite() {}

  public static void main(String[] arguments) throws Exception {
    Class<? extends Suite> type = Class.forName(arguments[0]).asSubclass(Suite.class);
    List<Method> tests =
        Stream.of(type.getDeclaredMethods())
            .filter(method -> method.getName().startsWith("test"))
            .toList();
    assert !tests.isEmpty();
    for (Method test : tests) {
      System.out.println(test.getName());
      Suite suite = type.getDeclaredConstructor().newInstance();
      String address = arguments[1] + "/" + test.getName();
      // Closing the allocator fails if any of its memory is left.
      try (BufferAllocator allocator = new RootAllocator();
          Database db = Database.open(Location.of(address), allocator)) {
        suite.allocator = allocator;
        suite.db = db;
        suite.uri = address + "/users";
        test.invoke(suite);
      }
    }
  }

  interface Work {
    void run() throws Exception;
  }

  static void same(Object actual, Object expected) {
    assert Objects.equals(actual, expected) : actual + " is not " + expected;
  }

  static void fails(Class<? extends Exception> kind, String text, Work work) {
    try {
      work.run();
    } catch (Exception error) {
      if (kind.isInstance(error) && error.getMessage().contains(text)) {
        return;
      }
      throw new AssertionError("expected " + kind + " with '" + text + "'", error);
    }
    throw new AssertionError("expected " + kind);
  }

  /**
   * Returns the rows with the ids from {@code start} up to {@code end}. Their text is a prefix and
   * the id.
   */
  VectorSchemaRoot rows(Schema schema, long start, long end, String prefix) {
    VectorSchemaRoot root = VectorSchemaRoot.create(schema, allocator);
    for (int row = 0; row < end - start; row++) {
      ((BigIntVector) root.getVector(0)).setSafe(row, start + row);
      ((VarCharVector) root.getVector(1))
          .setSafe(row, (prefix + (start + row)).getBytes(StandardCharsets.UTF_8));
    }
    root.setRowCount((int) (end - start));
    return root;
  }

  byte[] streamBytes(Schema schema, long start, long end, String prefix) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (VectorSchemaRoot root = rows(schema, start, end, prefix);
        ArrowStreamWriter writer = new ArrowStreamWriter(root, null, bytes)) {
      writer.writeBatch();
    }
    return bytes.toByteArray();
  }

  ArrowReader stream(Schema schema, long start, long end, String prefix) throws IOException {
    return new ArrowStreamReader(
        new ByteArrayInputStream(streamBytes(schema, start, end, prefix)), allocator);
  }

  /** Creates the table with ids from 0, in fragments of 10 rows. */
  Dataset users(int count) throws IOException {
    try (ArrowReader rows = stream(USERS, 0, count, "u")) {
      return db.createTable(
          TableName.parse("users"), rows, new WriteParams.Builder().withMaxRowsPerFile(10).build());
    }
  }

  List<FragmentMetadata> create(long start, long end, WriteParams params) {
    try (VectorSchemaRoot root = rows(USERS, start, end, "u")) {
      return Fragment.create(uri, allocator, root, params);
    }
  }

  /** Reads and closes a scanner. Each row is its cells, joined by spaces. */
  static List<String> read(Scanner scanner) throws IOException {
    List<String> rows = new ArrayList<>();
    try (scanner) {
      ArrowReader reader = scanner.scanBatches();
      VectorSchemaRoot batch = reader.getVectorSchemaRoot();
      while (reader.loadNextBatch()) {
        for (int row : IntStream.range(0, batch.getRowCount()).toArray()) {
          rows.add(
              batch.getFieldVectors().stream()
                  .map(column -> "" + column.getObject(row))
                  .collect(Collectors.joining(" ")));
        }
      }
    }
    return rows;
  }

  Object value(String query, Object... values) {
    return db.execute(query, values).get(0).values().iterator().next();
  }

  static byte[] serialised(Object value) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream output = new ObjectOutputStream(bytes)) {
      output.writeObject(value);
    }
    return bytes.toByteArray();
  }

  /** Returns a copy that was serialised, as another process would get it. */
  static Change sent(Change change) throws Exception {
    return (Change)
        new ObjectInputStream(new ByteArrayInputStream(serialised(change))).readObject();
  }
}
