package org.fragmenta.spark;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.connector.read.LocalScan;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Gives the batches of an Arrow reader to Spark, without copying them. */
final class ArrowBatches implements PartitionReader<ColumnarBatch> {
  private final ArrowReader reader;
  private final int columns;

  /** Takes the first {@code columns} columns of each batch. */
  ArrowBatches(ArrowReader reader, int columns) {
    this.reader = reader;
    this.columns = columns;
  }

  @Override
  public boolean next() throws IOException {
    return reader.loadNextBatch();
  }

  @Override
  public ColumnarBatch get() {
    VectorSchemaRoot root = root(reader);
    Stream<ColumnVector> vectors =
        root.getFieldVectors().stream().limit(columns).map(FlatColumn::wrap);
    return new ColumnarBatch(vectors.toArray(ColumnVector[]::new), root.getRowCount());
  }

  @Override
  public void close() throws IOException {
    reader.close();
  }

  static VectorSchemaRoot root(ArrowReader reader) {
    try {
      return reader.getVectorSchemaRoot();
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    }
  }

  /** The rows of a small result, on the driver. */
  record Collected(StructType readSchema, InternalRow[] rows) implements LocalScan {}

  /** Copies all rows of {@code reader}, and closes it. */
  static Collected collect(ArrowReader reader) {
    try (ArrowBatches batches = new ArrowBatches(reader, Integer.MAX_VALUE)) {
      Schema schema = root(reader).getSchema();
      StructType columns = Types.toSpark(schema);
      Types.checkReadable(schema, columns.fieldNames());
      UnsafeProjection copy = UnsafeProjection.create(columns);
      List<InternalRow> rows = new ArrayList<>();
      while (batches.next()) {
        batches.get().rowIterator().forEachRemaining(row -> rows.add(copy.apply(row).copy()));
      }
      return new Collected(columns, rows.toArray(InternalRow[]::new));
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    }
  }
}
