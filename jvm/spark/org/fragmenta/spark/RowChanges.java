package org.fragmenta.spark;

import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.JoinedRow;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.DeltaBatchWrite;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.DeltaWriter;
import org.apache.spark.sql.connector.write.DeltaWriterFactory;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperation;
import org.apache.spark.sql.connector.write.SupportsDelta;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.RowChange;
import org.fragmenta.WriteParams;

/**
 * An {@code UPDATE}, {@code DELETE} or {@code MERGE}. Spark finds the rows and computes their new
 * values, its tasks prepare changes by row id, and the driver commits them all at once.
 */
record RowChanges(
    Dataset dataset, StructType columns, String rowIdColumn, RowLevelOperation.Command command)
    implements SupportsDelta {
  @Override
  public String description() {
    return dataset.name().toString();
  }

  @Override
  public NamedReference[] rowId() {
    return new NamedReference[] {Expressions.column(rowIdColumn)};
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return new TableScanBuilder(dataset, columns, true);
  }

  @Override
  public DeltaWriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    Factory writers =
        new Factory(dataset.reference(), info.schema(), WriteOptions.of(info.options()).params());
    return new DeltaWriteBuilder() {
      @Override
      public DeltaWrite build() {
        return new Job(dataset, command.name().toLowerCase(Locale.ROOT), writers);
      }
    };
  }

  private static final class Job extends StagedWrite implements DeltaWrite, DeltaBatchWrite {
    private final Factory writers;

    Job(Dataset dataset, String operation, Factory writers) {
      super(
          dataset,
          writers,
          (changes, summary) -> dataset.commitDerived(operation, changes).close());
      this.writers = writers;
    }

    @Override
    public DeltaBatchWrite toBatch() {
      return this;
    }

    @Override
    public DeltaWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
      return writers;
    }
  }

  /** Prepares one kind of change to existing rows. */
  record ExistingRows(DatasetReference table, RowChange kind) implements RowWriter.Target {
    @Override
    public ChangeWriter open(VectorSchemaRoot root) {
      try (Dataset version = table.open()) {
        return version.newChange(kind, root);
      }
    }
  }

  private record Factory(DatasetReference table, StructType columns, WriteParams params)
      implements DeltaWriterFactory {
    @Override
    public DeltaWriter<InternalRow> createWriter(int partition, long task) {
      StructType id = new StructType().add(HiddenColumn.ROW_ID, DataTypes.LongType, false);
      StructType idAndColumns = id;
      for (StructField column : columns.fields()) {
        idAndColumns = idAndColumns.add(column);
      }
      return new Writer(
          new RowWriter(id, new ExistingRows(table, RowChange.DELETE)),
          new RowWriter(idAndColumns, new ExistingRows(table, RowChange.UPDATE_ROWS)),
          new RowWriter(columns, new TableWriteBuilder.NewRows(table, params, null)));
    }
  }

  private record Writer(RowWriter deletes, RowWriter updates, RowWriter inserts)
      implements DeltaWriter<InternalRow> {
    @Override
    public void delete(InternalRow metadata, InternalRow id) {
      deletes.write(id);
    }

    @Override
    public void update(InternalRow metadata, InternalRow id, InternalRow row) {
      updates.write(new JoinedRow(id, row));
    }

    @Override
    public void insert(InternalRow row) {
      inserts.write(row);
    }

    @Override
    public WriterCommitMessage commit() {
      return new RowWriter.Result(
          Change.join(
              Stream.of(deletes, updates, inserts)
                  .map(writer -> writer.commit().change())
                  .toList()));
    }

    @Override
    public void abort() {
      close();
    }

    @Override
    public void close() {
      List.of(deletes, updates, inserts).forEach(RowWriter::close);
    }
  }
}
