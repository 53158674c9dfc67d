package org.fragmenta;

import java.io.Serializable;
import java.util.Collection;
import org.apache.arrow.vector.VectorSchemaRoot;

/**
 * A new table, or new columns and rows for an existing one, which many processes write. It can be
 * sent to them. No reader sees anything before {@link #publish}.
 */
public abstract class TableDraft implements Serializable {
  private static final long serialVersionUID = 1;

  private TableDraft() {}

  /**
   * Opens a writer that takes its batches from {@code root}, which must have the draft's columns.
   */
  public abstract ChangeWriter newFragments(VectorSchemaRoot root, WriteParams params);

  /** Commits the table with these fragments. */
  public abstract void publish(Collection<? extends Change> fragments);

  /**
   * Gives the draft up, and deletes its files. For a replacement, those are the files of {@code
   * fragments}.
   */
  public abstract void discard(Collection<? extends Change> fragments);

  static final class NewTable extends TableDraft {
    private static final long serialVersionUID = 1;

    private final Location location;
    private final TableName name;
    private final String id;

    NewTable(Location location, TableName name, String id) {
      this.location = location;
      this.name = name;
      this.id = id;
    }

    @Override
    public ChangeWriter newFragments(VectorSchemaRoot root, WriteParams params) {
      Object request = request("stage", Json.object("id", id, "params", params.json()));
      return new ChangeWriter("draft", request, root, null);
    }

    @Override
    public void publish(Collection<? extends Change> fragments) {
      Call.ask(
          "draft",
          request("publish", Json.object("id", id, "staged", Change.join(fragments).staged)));
    }

    @Override
    public void discard(Collection<? extends Change> fragments) {
      Call.ask("draft", request("discard", Json.object("id", id)));
    }

    private Object request(String step, Object arguments) {
      return Json.object(
          "database", location.shared().handle, "name", name, "step", Json.object(step, arguments));
    }
  }

  static final class Replacement extends TableDraft {
    private static final long serialVersionUID = 1;

    private final DatasetReference table;
    private final byte[] columns;
    private final WriteParams definition;

    Replacement(DatasetReference table, byte[] columns, WriteParams definition) {
      this.table = table;
      this.columns = columns;
      this.definition = definition;
    }

    @Override
    public ChangeWriter newFragments(VectorSchemaRoot root, WriteParams params) {
      WriteParams partitioned =
          new WriteParams.Builder(params).withPartitionBy(definition.getPartitionBy()).build();
      try (Dataset dataset = table.open()) {
        Object request = Json.object("dataset", dataset.handle, "params", partitioned.json());
        return new ChangeWriter("replace", request, root, null);
      }
    }

    @Override
    public void publish(Collection<? extends Change> fragments) {
      try (Dataset dataset = table.open()) {
        byte[][] staged = Change.join(fragments).staged;
        Call.ask(
            "replace",
            Json.object("dataset", dataset.handle, "params", definition.json(), "staged", staged),
            Json.schema(columns));
      }
    }

    @Override
    public void discard(Collection<? extends Change> fragments) {
      try (Dataset dataset = table.open()) {
        dataset.discard(fragments);
      }
    }
  }
}
