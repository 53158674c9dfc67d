import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.fragmenta.Change;
import org.fragmenta.ConflictException;
import org.fragmenta.Dataset;
import org.fragmenta.Fragment;
import org.fragmenta.FragmentMergeResult;
import org.fragmenta.FragmentMetadata;
import org.fragmenta.FragmentUpdateResult;
import org.fragmenta.GlobalIndexResult;
import org.fragmenta.NotFoundException;
import org.fragmenta.ScanOptions;
import org.fragmenta.Scanner;
import org.fragmenta.ScoreGetter;
import org.fragmenta.ScoredGlobalIndexResult;
import org.fragmenta.Search;
import org.fragmenta.Sql;
import org.fragmenta.WriteParams;

/** Writing, changing and reading fragments. */
final class Fragments extends Suite {
  void testThreadsWriteMergeUpdateAndDelete() throws Exception {
    Dataset empty = Dataset.create(allocator, uri + ".lance", USERS, DEFAULTS);
    WriteParams small = new WriteParams.Builder().withMaxRowsPerFile(500).build();
    List<Change> created =
        inThreads(
            4,
            part -> {
              if (part % 2 == 0) {
                return Change.join(create(part * 1000L, part * 1000L + 1000, small));
              }
              try (ArrowReader rows = stream(USERS, part * 1000L, part * 1000L + 1000, "u")) {
                return Change.join(Fragment.create(uri, rows, small));
              }
            });
    same(empty.latest().countRows(), 0L);
    Dataset written = empty.commit(created);
    same(
        written.getFragments().stream().map(Fragment::countRows).toList(),
        Collections.nCopies(8, 500));

    Schema notes =
        new Schema(
            List.of(Field.nullable("key", ID.getType()), Field.nullable("note", NAME.getType())));
    Dataset merged =
        written.commit(
            inThreads(
                8,
                index -> {
                  try (ArrowReader rows = stream(notes, 250, 3750, "n")) {
                    FragmentMergeResult result =
                        written.getFragments().get(index).mergeColumns(rows, "id", "key");
                    same(
                        result.getSchema().getFields().stream().map(Field::getName).toList(),
                        List.of("id", "name", "note"));
                    same(
                        result.getFragmentMetadata().getId(),
                        written.getFragments().get(index).getId());
                    return result;
                  }
                }));

    List<Fragment> fragments = merged.getFragments();
    List<Change> changes = new ArrayList<>();
    try (ArrowReader byKey = stream(USERS, 490, 510, "x");
        ArrowReader byId =
            stream(
                new Schema(List.of(Field.nullable("_rowid", ID.getType()), NAME)),
                1000,
                1002,
                "y")) {
      FragmentUpdateResult updated = fragments.get(0).updateColumns(byKey, "id", "id");
      same(updated.getFieldsModified(), List.of("name"));
      changes.addAll(
          List.of(
              updated.getUpdatedFragment(),
              new Fragment(merged, fragments.get(2).metadata()).updateColumns(byId)));
    }
    FragmentMetadata thinned =
        new Fragment(merged, fragments.get(1).getId()).deleteRows(List.of(0, 7, 7));
    same(
        List.of(thinned.getNumRows(), thinned.getNumDeletions(), thinned.getPhysicalRows()),
        List.of(498L, 2L, 500L));
    same(fragments.get(7).deleteRows(IntStream.range(0, 500).boxed().toList()), null);
    changes.addAll(List.of(sent(thinned), sent(fragments.get(7).delete())));
    Dataset last = merged.commit(changes);

    List<String> expected =
        LongStream.range(0, 3500)
            .filter(id -> id != 500 && id != 507)
            .mapToObj(
                id -> {
                  String prefix =
                      id >= 490 && id < 500 ? "x" : id == 1000 || id == 1001 ? "y" : "u";
                  return id + " " + prefix + id + " " + (id < 250 ? null : "n" + id);
                })
            .toList();
    same(read(last.newScan()), expected);
    same(read(Dataset.open(uri, allocator).newScan()), expected);
    same(
        List.of(last.version(), merged.commit(changes).version(), merged.countRows()),
        List.of(4L, 4L, 4000L));
  }

  private interface Part {
    Change prepare(int index) throws Exception;
  }

  private static List<Change> inThreads(int count, Part part) throws Exception {
    ExecutorService threads = Executors.newFixedThreadPool(4);
    List<Callable<Change>> tasks =
        IntStream.range(0, count)
            .<Callable<Change>>mapToObj(i -> () -> sent(part.prepare(i)))
            .toList();
    List<Change> changes = new ArrayList<>();
    try {
      for (Future<Change> result : threads.invokeAll(tasks)) {
        changes.add(result.get());
      }
    } finally {
      threads.shutdown();
    }
    return changes;
  }

  void testScans() throws IOException {
    Dataset users = users(30);
    Fragment second = users.getFragments().get(1);
    ScanOptions some =
        new ScanOptions.Builder()
            .columns(List.of("name"))
            .filter("id > ? AND name <> ?", 3, "u11")
            .limit(2)
            .withRowId(true)
            .build();
    same(read(second.newScan(some)), List.of("u10 10", "u12 12"));
    same(read(second.newScan()).size(), 10);
    try (Scanner scanner = second.newScan(4)) {
      ArrowReader reader = scanner.scanBatches();
      assert reader.loadNextBatch();
      same(
          List.of(
              reader.getVectorSchemaRoot().getRowCount(), scanner.countRows(), scanner.schema()),
          List.of(4, 10L, USERS));
    }
    db.execute("CREATE INDEX by_id ON users (id)");
    try (Scanner scanner =
        users.latest().newScan(new ScanOptions.Builder().filter("id = 25").build())) {
      assert scanner.explain().contains("by_id");
      Scanner.Split only = scanner.split(8).get(0);
      same(
          List.of(
              scanner.split(8).size(), only.rows(), only.options().getFragmentIds().get().size()),
          List.of(1, 1L, 1));
    }
  }

  void testARepeatedCommitAddsNoRow() throws IOException {
    Dataset users = users(10);
    List<FragmentMetadata> two =
        create(10, 20, new WriteParams.Builder().withMaxRowsPerFile(5).build());
    users.commit(two.subList(0, 1));
    same(users.commit(two).countRows(), 20L);
    db.execute("OPTIMIZE users");
    same(users.commit(two).countRows(), 20L);
    db.execute("VACUUM users WITH (before_version = 4)");
    same(users.latest().commit(two).countRows(), 20L);
  }

  void testChangesSurviveACompactionAndConflictWithAWrite() throws IOException {
    Dataset users = users(20);
    Fragment first = users.getFragments().get(0);
    FragmentMetadata deleted = first.deleteRows(List.of(1));
    try (ArrowReader rows = stream(USERS, 2, 3, "x")) {
      FragmentUpdateResult updated = first.updateColumns(rows, "id", "id");
      db.execute("OPTIMIZE users; UPDATE users SET name = 'other' WHERE id = 2");
      fails(ConflictException.class, "", () -> users.commit(List.of(deleted, updated)));
    }
    same(users.commit(List.of(deleted)).countRows(), 19L);
    fails(ConflictException.class, "", () -> users.overwrite(create(0, 1, DEFAULTS)));
    same(read(users.latest().overwrite(create(0, 1, DEFAULTS)).newScan()), List.of("0 u0"));
  }

  void testManyUpdatesAndAMoveToAnotherPartition() throws Exception {
    db.execute(
        "CREATE TABLE users (id BIGINT, name STRING) PARTITIONED BY (name); INSERT INTO users VALUES (1, 'a'), (2, 'a')");
    db.execute(
        "ALTER TABLE users ADD COLUMN twice AS id * 2; REFRESH COLUMN twice ON users; ALTER TABLE users ADD COLUMN note STRING");
    Schema notes = new Schema(List.of(ID, Field.nullable("note", NAME.getType())));
    for (int round = 0; round <= 12; round++) {
      try (Dataset users = db.dataset("users");
          ArrowReader rows = stream(round < 12 ? notes : USERS, 2, 3, round + "-")) {
        users.commit(List.of(sent(users.getFragments().get(0).updateColumns(rows, "id", "id"))));
      }
    }
    same(read(db.dataset("users").newScan()), List.of("2 12-2 4 11-2", "1 a 2 null"));
  }

  void testScoredResults() throws IOException {
    db.execute("CREATE TABLE docs (id INT, content STRING, v FLOAT[2])");
    db.execute(
        "INSERT INTO docs VALUES (7, 'paimon', [1, 0]), (8, 'other', [0, 1]), (9, 'paimon and much more text', [1, 1])");
    Dataset docs = db.dataset("docs");
    Search text = Search.text("content", "{\"match\":{\"query\":\"paimon\"}}");
    GlobalIndexResult result = docs.search(text, 10);
    ScoredGlobalIndexResult scored = (ScoredGlobalIndexResult) result;
    ScoreGetter scores = scored.scoreGetter();
    for (long rowId : scored.results()) {
      same(
          scores.score(rowId),
          value(
              "SELECT _score FROM full_text_search('docs', 'content', 'paimon', 10) WHERE _rowid = ?",
              rowId));
    }
    same(
        read(
            docs.newScan(
                new ScanOptions.Builder().columns(List.of("id")).rowIds(result.results()).build())),
        List.of("7", "9"));
    Search near = Search.vector("v", new float[] {0, 1});
    same(docs.search(near, 2).results(), List.of(1L, 2L));
    same(docs.search(near, 1, Sql.of("id <> ?", 8)).results(), List.of(2L));
    same(docs.search(Search.hybrid("mrr", text, near.weight(5)), 1).results(), List.of(1L));
    fails(NotFoundException.class, "row 1", () -> scores.score(1));
  }
}
