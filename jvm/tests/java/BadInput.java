import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.ipc.ArrowStreamReader;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.fragmenta.AlreadyExistsException;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;
import org.fragmenta.ConstraintException;
import org.fragmenta.Dataset;
import org.fragmenta.Fragment;
import org.fragmenta.FragmentaException;
import org.fragmenta.InvalidInputException;
import org.fragmenta.NotFoundException;
import org.fragmenta.Scanner;
import org.fragmenta.TableName;
import org.fragmenta.WriteParams;

/** Each mistake is an exception that names its cause, and changes nothing. */
final class BadInput extends Suite {
  void testClosedHandles() throws IOException {
    Dataset users = users(20);
    Fragment fragment = users.getFragments().get(0);
    Scanner closed = users.newScan();
    Scanner open = users.newScan();
    ArrowReader reader = closed.scanBatches();
    closed.close();
    fails(InvalidInputException.class, "scanner is closed", closed::scanBatches);
    fails(InvalidInputException.class, "closed", reader::loadNextBatch);
    users.close();
    users.close();
    for (Work work :
        List.<Work>of(
            users::countRows,
            open::scanBatches,
            fragment::newScan,
            fragment::delete,
            users::latest)) {
      fails(InvalidInputException.class, "dataset is closed", work);
    }
    db.close();
    fails(InvalidInputException.class, "database is closed", () -> db.execute("SELECT 1"));
  }

  void testClosingWhileOtherThreadsRead() throws Exception {
    users(200).close();
    for (int round = 0; round < 30; round++) {
      Dataset users = db.dataset("users");
      AtomicReference<Throwable> ended = new AtomicReference<>();
      Thread reader =
          new Thread(() -> Stream.generate(users::countRows).forEach(count -> same(count, 200L)));
      reader.setUncaughtExceptionHandler((thread, error) -> ended.set(error));
      reader.start();
      Thread.sleep(round % 5);
      users.close();
      reader.join();
      assert ended.get() instanceof InvalidInputException
              && ended.get().getMessage().contains("closed")
          : ended;
    }
  }

  void testWrongRows() throws IOException {
    Dataset users = users(10);
    Schema swapped =
        new Schema(
            List.of(Field.nullable("name", ID.getType()), Field.nullable("id", NAME.getType())));
    Schema unknown = new Schema(List.of(ID, Field.nullable("nam", NAME.getType())));
    try (VectorSchemaRoot wrong = rows(swapped, 0, 100_000, "u");
        VectorSchemaRoot strange = rows(unknown, 0, 1, "u");
        VectorSchemaRoot damaged = rows(USERS, 0, 2, "u")) {
      fails(
          InvalidInputException.class,
          "column 'id'",
          () -> Fragment.create(uri, allocator, wrong, DEFAULTS));
      fails(
          NotFoundException.class,
          "'nam'",
          () -> Fragment.create(uri, allocator, strange, DEFAULTS));
      fails(
          NotFoundException.class,
          "users2",
          () -> Fragment.create(uri + "2", allocator, damaged, DEFAULTS));
      damaged.getVector(1).getDataBuffer().setByte(0, 0xff);
      fails(
          InvalidInputException.class,
          "UTF8",
          () -> Fragment.create(uri, allocator, damaged, DEFAULTS));
      damaged.getVector(1).getOffsetBuffer().setInt(4, 1 << 30);
      fails(
          InvalidInputException.class,
          "ffset",
          () -> Fragment.create(uri, allocator, damaged, DEFAULTS));
    }
    byte[] cut = Arrays.copyOf(streamBytes(USERS, 0, 1000, "u"), 5000);
    try (ArrowReader rows = new ArrowStreamReader(new ByteArrayInputStream(cut), allocator)) {
      fails(
          InvalidInputException.class,
          "cannot be read",
          () -> db.createTable(TableName.parse("other"), rows, DEFAULTS));
    }
    same(List.of(users.latest().version(), db.tableNames("db")), List.of(1L, List.of("users")));
  }

  void testAWriterThatIsClosedEarlyLeavesNoFile() throws IOException {
    Dataset users = users(10);
    long before = countFiles();
    try (VectorSchemaRoot root = rows(USERS, 0, 50_000, "u");
        ChangeWriter writer =
            users.newFragments(
                root, new WriteParams.Builder().withMaxRowsPerFile(20_000).build(), null)) {
      IntStream.range(0, 30).forEach(batch -> writer.writeBatch());
      assert countFiles() > before;
    }
    same(countFiles(), before);
  }

  private long countFiles() throws IOException {
    try (Stream<Path> files = Files.walk(Path.of(db.location().address()))) {
      return files.filter(Files::isRegularFile).count();
    }
  }

  void testWrongRequests() throws IOException {
    Dataset users = users(10);
    Fragment fragment = users.getFragments().get(0);
    fails(NotFoundException.class, "99", () -> new Fragment(users, 99));
    fails(NotFoundException.class, "-1", () -> new Fragment(users, -1));
    fails(InvalidInputException.class, "offset 10", () -> fragment.deleteRows(List.of(10)));
    fails(InvalidInputException.class, "negative", () -> fragment.deleteRows(List.of(-1)));
    fails(InvalidInputException.class, "at least 1", () -> fragment.newScan(0));
    fails(
        InvalidInputException.class,
        "commit it first",
        () -> new Fragment(users, fragment.deleteRows(List.of(1))).newScan());
    fails(
        InvalidInputException.class,
        "Fragment.delete()",
        () -> users.commit(Collections.<Change>singletonList(null)));
    fails(InvalidInputException.class, "slash", () -> Dataset.open("s3://bucket"));
    fails(
        InvalidInputException.class,
        "",
        () -> db.execute("SELECT " + "(".repeat(100_000) + "1" + ")".repeat(100_000)));
    fails(FragmentaException.class, "task", () -> db.runTask(new byte[] {1, 2, 3}));
    fails(
        AlreadyExistsException.class, "users", () -> db.createTable(users.name(), USERS, DEFAULTS));
    Dataset other = db.createTable(TableName.parse("other"), USERS, DEFAULTS);
    fails(
        InvalidInputException.class,
        "not for table",
        () -> other.commit(List.of(fragment.delete())));
    db.execute("ALTER TABLE users ADD PRIMARY KEY (id)");
    fails(ConstraintException.class, "", () -> users.commit(create(9, 11, DEFAULTS)));
    same(users.latest().countRows(), 10L);
  }
}
