package org.fragmenta.spark;

import java.io.Serializable;
import java.util.List;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.execution.arrow.ArrowWriter;
import org.apache.spark.sql.types.StructType;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;

/**
 * Collects a task's rows into Arrow batches, and streams them to the engine. It starts at the first
 * row.
 */
final class RowWriter implements DataWriter<InternalRow> {
  private static final int BATCH_ROWS = 8192;
  private static final long BATCH_BYTES = 16 << 20;

  /** How many rows are added between two measurements of the batch, which are slow. */
  private static final int ROWS_BETWEEN_MEASUREMENTS = 64;

  /** Opens the engine's writer on an executor. */
  interface Target extends Serializable {
    ChangeWriter open(VectorSchemaRoot root);
  }

  /**
   * What a task sends to the driver. Spark keeps one for each partition, however often its task
   * ran.
   */
  record Result(Change change) implements WriterCommitMessage {}

  /** Makes a writer for each task. */
  record Factory(StructType columns, Target target) implements DataWriterFactory {
    @Override
    public RowWriter createWriter(int partition, long task) {
      return new RowWriter(columns, target);
    }
  }

  private final StructType columns;
  private final Target target;
  private BufferAllocator allocator;
  private VectorSchemaRoot root;
  private ArrowWriter batch;
  private ChangeWriter writer;
  private int rows;

  RowWriter(StructType columns, Target target) {
    this.columns = columns;
    this.target = target;
  }

  @Override
  public void write(InternalRow row) {
    if (writer == null) {
      allocator = new RootAllocator();
      root = VectorSchemaRoot.create(Types.toWritten(columns), allocator);
      batch = ArrowWriter.create(root);
      writer = target.open(root);
    }
    batch.write(row);
    if (++rows == BATCH_ROWS
        || rows % ROWS_BETWEEN_MEASUREMENTS == 0 && batch.sizeInBytes() > BATCH_BYTES) {
      flush();
    }
  }

  private void flush() {
    batch.finish();
    writer.writeBatch();
    batch.reset();
    rows = 0;
  }

  @Override
  public Result commit() {
    if (writer == null) {
      return new Result(Change.join(List.of()));
    }
    if (rows > 0) {
      flush();
    }
    return new Result(writer.finish());
  }

  @Override
  public void abort() {
    close();
  }

  @Override
  public void close() {
    if (writer != null) {
      writer.close();
    }
    if (root != null) {
      root.close();
      allocator.close();
    }
    writer = null;
    root = null;
  }
}
