package org.fragmenta.spark;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;
import org.fragmenta.ConflictException;
import org.fragmenta.Dataset;
import org.fragmenta.HostedStatement;
import org.fragmenta.RowChange;
import org.fragmenta.TableName;

/**
 * Runs {@code ADD COLUMNS … FROM} and {@code UPDATE COLUMNS … FROM}, whose source is one of Spark's
 * relations.
 */
final class FillColumns {
  private FillColumns() {}

  /** The statement's table must be {@code namespace.table}. */
  static void run(SparkSession spark, FragmentaCatalog catalog, HostedStatement statement) {
    HostedStatement.ColumnSource source = statement.source();
    TableName name = new TableName(statement.table().get(0), statement.table().get(1));
    try (Dataset dataset = catalog.database().dataset(name, null)) {
      org.apache.spark.sql.Dataset<?> all = spark.sql("SELECT * FROM " + source.relation());
      String locator =
          List.of(all.columns()).contains(HiddenColumn.ROW_ID) ? HiddenColumn.ROW_ID : "_rowaddr";
      String[] columns =
          source.columns().stream()
              .map(column -> '`' + column.replace("`", "``") + '`')
              .toArray(String[]::new);
      org.apache.spark.sql.Dataset<?> rows = all.select(locator, columns);
      RowChange kind = source.areNew() ? RowChange.ADD_COLUMNS : RowChange.UPDATE_COLUMNS;
      RowWriter.Factory writers =
          new RowWriter.Factory(
              rows.schema(), new RowChanges.ExistingRows(dataset.reference(), kind));
      JavaRDD<InternalRow> planned = rows.queryExecution().toRdd().toJavaRDD();
      // The source is planned now. Its ids and addresses are those of `dataset` only if no commit
      // came in between.
      try (Dataset latest = dataset.latest()) {
        if (latest.version() != dataset.version()) {
          throw new ConflictException(
              "table '" + name + "' was changed while the statement was planned; run it again");
        }
      }
      List<Change> changes = new ArrayList<>(planned.mapPartitions(new Prepare(writers)).collect());
      // With no rows at all, this still adds or checks the columns.
      try (BufferAllocator allocator = new RootAllocator();
          VectorSchemaRoot none =
              VectorSchemaRoot.create(Types.toWritten(rows.schema()), allocator);
          ChangeWriter writer = dataset.newChange(kind, none)) {
        changes.add(writer.finish());
      }
      dataset.commitDerived(source.areNew() ? "add_columns" : "update_columns", changes).close();
    }
  }

  private record Prepare(RowWriter.Factory writers)
      implements FlatMapFunction<Iterator<InternalRow>, Change> {
    @Override
    public Iterator<Change> call(Iterator<InternalRow> rows) {
      try (RowWriter writer = writers.createWriter(0, 0)) {
        rows.forEachRemaining(writer::write);
        return List.of(writer.commit().change()).iterator();
      }
    }
  }
}
