import java.io.IOException;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.fragmenta.AsOf;
import org.fragmenta.CancelledException;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.FragmentaException;
import org.fragmenta.InvalidInputException;
import org.fragmenta.TableName;
import org.fragmenta.TaskExecutor;
import org.fragmenta.Transaction;

/** Statements, transactions and executors. */
final class Sessions extends Suite {
  void testParametersStayValues() {
    String text = "'); DROP TABLE t; -- ü😀\0";
    same(value("SELECT ?", text), text);
    same(value("SELECT ? + 1", new BigDecimal("1E+3")), new BigDecimal("1001"));
    same(value("SELECT isnan(?) AND ? IS NULL", Double.NaN, null), true);
    same(
        value("SELECT 2.5 = ANY(?)", Arrays.asList(new BigDecimal("2.50"), null, BigDecimal.TEN)),
        true);
    same(value("SELECT ? = DATE '2026-06-18'", LocalDate.of(2026, 6, 18)), true);
    same(
        value("SELECT ? = TIMESTAMP '9999-12-31 00:00:00'", LocalDateTime.of(9999, 12, 31, 0, 0)),
        true);
    same(value("SELECT ? > TIMESTAMPTZ '1969-12-31 23:59:59Z'", Instant.EPOCH.minusNanos(1)), true);
    fails(InvalidInputException.class, "java.lang.Object", () -> value("SELECT ?", new Object()));
  }

  void testATransactionCommitsWholeOrNotAtAll() throws IOException {
    users(3);
    try (Transaction transaction = db.begin()) {
      transaction.execute("DELETE FROM users");
      same(transaction.dataset("users").countRows(), 0L);
    }
    try (Transaction transaction = db.begin();
        ArrowReader rows = stream(USERS, 3, 5, "u")) {
      Dataset users = transaction.dataset("users");
      users.commit(users.createFragments(rows, DEFAULTS));
      transaction.execute("CREATE TABLE copy AS SELECT * FROM users");
      same(db.tableNames("db"), List.of("users"));
      transaction.commit();
      fails(
          InvalidInputException.class, "has ended", () -> transaction.execute("DELETE FROM users"));
    }
    same(
        List.of(value("SELECT count(*) FROM copy"), db.dataset("users").countRows()),
        List.of(5L, 5L));
    fails(
        InvalidInputException.class,
        "Database.begin()",
        () -> db.execute("BEGIN; DELETE FROM users"));
    same(db.dataset(TableName.parse("users"), AsOf.version(1)).countRows(), 3L);
  }

  void testAScriptMayHoldAWholeTransaction() throws IOException {
    users(3);
    db.execute("BEGIN; DELETE FROM users; ROLLBACK; BEGIN; CREATE TABLE t AS SELECT 1; COMMIT");
    fails(
        InvalidInputException.class,
        "zero",
        () -> db.execute("BEGIN; DELETE FROM users; SELECT 1 / count(*) FROM users; COMMIT"));
    fails(
        InvalidInputException.class,
        "syntax",
        () -> db.execute("BEGIN; DELETE FROM users; SELEC 1; COMMIT"));
    same(value("SELECT count(*) FROM users, t"), 3L);
  }

  void testOnlyItsTransactionsSeeAHandlesTemporaryTables() throws IOException {
    users(3);
    try (Database one = db.location().connect();
        Database other = db.location().connect()) {
      one.execute("CREATE TEMPORARY TABLE users AS SELECT 1 AS id");
      try (Transaction transaction = one.begin();
          Database fork = one.fork()) {
        List<Database> handles = List.of(one, transaction, fork, other);
        same(
            handles.stream().map(each -> each.execute("SELECT id FROM users").size()).toList(),
            List.of(1, 1, 3, 3));
      }
    }
  }

  private record Twice(Database worker, AtomicInteger count, boolean fails)
      implements TaskExecutor {
    @Override
    public int workers() {
      return 2;
    }

    @Override
    public List<byte[]> run(List<byte[]> tasks) {
      tasks.forEach(worker::runTask);
      if (fails) {
        throw new IllegalStateException("the cluster is gone");
      }
      count.addAndGet(tasks.size());
      return tasks.stream().map(worker::runTask).toList();
    }
  }

  void testTasksThatRunTwiceCommitOnce() throws IOException {
    users(40);
    String build = "ALTER TABLE users CREATE INDEX by_id USING btree (id) WITH (num_segments = 2)";
    AtomicInteger count = new AtomicInteger();
    try (Database worker = db.location().connect()) {
      db.setExecutor(new Twice(worker, count, true));
      fails(IllegalStateException.class, "gone", () -> db.execute(build));
      same(db.dataset("users").version(), 1L);
      db.setExecutor(new Twice(worker, count, false));
      db.execute(build);
    }
    same(List.of(count.get(), db.dataset("users").version()), List.of(2, 2L));
    same(db.execute("SHOW INDEXES FROM users").get(0).get("num_segments"), 2L);
  }

  void testAnInterruptCancelsAStatement() throws InterruptedException {
    AtomicReference<Exception> thrown = new AtomicReference<>();
    Thread thread =
        new Thread(
            () -> {
              try {
                db.execute(
                    "CREATE TABLE t AS SELECT max(value % 7) AS n FROM generate_series(1, 1000000000000)");
              } catch (FragmentaException error) {
                thrown.set(error);
              }
            });
    thread.start();
    Thread.sleep(300);
    thread.interrupt();
    thread.join();
    same(
        List.of(thrown.get().getClass(), db.tableNames("db")),
        List.of(CancelledException.class, List.of()));
  }
}
