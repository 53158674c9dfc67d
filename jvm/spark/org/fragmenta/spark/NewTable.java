package org.fragmenta.spark;

import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableInfo;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsOverwriteV2;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.SchemaChange;
import org.fragmenta.TableDraft;
import org.fragmenta.TableName;
import org.fragmenta.UnknownOutcomeException;
import org.fragmenta.UnsupportedException;
import org.fragmenta.WriteParams;

/**
 * A table that is being created or replaced. Nothing is visible before its commit, so a failed
 * write leaves nothing.
 */
final class NewTable implements StagedTable, SupportsWrite {
  private final Database database;
  private final TableName name;
  private final TableInfo info;
  private final Schema schema;
  private final WriteParams definition;

  /** The version that is replaced, or null for a new table. */
  private final Dataset replaced;

  private TableDraft draft;
  private List<Change> rows;
  private boolean mayBeCommitted;

  NewTable(Database database, TableName name, TableInfo info, Dataset replaced) {
    this.database = database;
    this.name = name;
    this.info = info;
    this.replaced = replaced;
    this.schema = Types.toArrow(info.schema());
    List<String> partitioning =
        Stream.of(info.partitions()).map(NewTable::partitionColumn).toList();
    this.definition =
        new WriteParams.Builder()
            .withPartitionBy(partitioning)
            .withProperties(stored(info.properties()))
            .build();
  }

  private static String partitionColumn(Transform transform) {
    if (!transform.name().equals("identity")
        || transform.references()[0].fieldNames().length != 1) {
      throw new UnsupportedException(
          "partitioning by " + transform.describe() + " is not supported; name plain columns");
    }
    return transform.references()[0].fieldNames()[0];
  }

  /**
   * Leaves out what Spark adds by itself. It lists each of {@code OPTIONS} twice, once with a
   * prefix.
   */
  private static Map<String, String> stored(Map<String, String> given) {
    Map<String, String> properties = new HashMap<>(given);
    properties.remove(TableCatalog.PROP_OWNER);
    properties
        .keySet()
        .removeIf(
            key ->
                key.startsWith(TableCatalog.OPTION_PREFIX)
                    && given.containsKey(key.substring(TableCatalog.OPTION_PREFIX.length())));
    String format = properties.remove(TableCatalog.PROP_PROVIDER);
    // saveAsTable passes Spark's default format, parquet, unless it is given another.
    if (format != null
        && !Set.of("fragmenta", "lance", "paimon", "parquet")
            .contains(format.toLowerCase(Locale.ROOT))) {
      throw new UnsupportedException(
          "USING " + format + " is not supported in this catalog; use fragmenta, lance or paimon");
    }
    for (String unsupported : List.of(TableCatalog.PROP_EXTERNAL, TableCatalog.PROP_COLLATION)) {
      if (properties.containsKey(unsupported)) {
        throw new UnsupportedException(
            "a table with the setting '" + unsupported + "' is not supported");
      }
    }
    return properties;
  }

  @Override
  public String name() {
    return name.toString();
  }

  @Override
  public Column[] columns() {
    return info.columns();
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(TableCapability.BATCH_WRITE, TableCapability.TRUNCATE);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo write) {
    WriteParams params = WriteOptions.of(write.options()).params();
    return new SupportsOverwriteV2() {
      /** Spark writes a replacement as an overwrite of the staged table, which is empty. */
      @Override
      public WriteBuilder overwrite(Predicate[] predicates) {
        return this;
      }

      @Override
      public Write build() {
        if (draft == null) {
          draft =
              replaced == null
                  ? database.draftTable(name, schema, definition)
                  : replaced.draftReplacement(schema, definition);
        }
        return new StagedWrite(
            replaced,
            new RowWriter.Factory(info.schema(), new DraftRows(draft, params)),
            (changes, summary) -> rows = changes);
      }
    };
  }

  private record DraftRows(TableDraft draft, WriteParams params) implements RowWriter.Target {
    @Override
    public ChangeWriter open(VectorSchemaRoot root) {
      return draft.newFragments(root, params);
    }
  }

  @Override
  public void commitStagedChanges() {
    if (draft == null) {
      createEmpty();
      return;
    }
    try {
      draft.publish(rows);
    } catch (UnknownOutcomeException unknown) {
      mayBeCommitted = true;
      throw unknown;
    }
  }

  /** Creates the table with no rows. A table that is made from a query has no limits on lengths. */
  void createEmpty() {
    SchemaChange[] limits =
        Stream.of(info.columns())
            .flatMap(column -> Alterations.limit(column.name(), column.dataType()))
            .toArray(SchemaChange[]::new);
    (replaced == null
            ? database.createTable(name, schema, definition, limits)
            : database.replaceTable(name, schema, definition, limits))
        .close();
  }

  @Override
  public void abortStagedChanges() {
    if (draft != null && !mayBeCommitted) {
      draft.discard(Objects.requireNonNullElse(rows, List.of()));
    }
  }
}
