package org.fragmenta.spark;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.Location;
import org.fragmenta.ScanOptions;
import org.fragmenta.Scanner;
import org.fragmenta.Sql;

/** Opens the partitions of every kind of scan, on an executor. */
record Readers() implements PartitionReaderFactory {
  /** Some fragments of one version of a table. */
  record Rows(DatasetReference table, ScanOptions options) implements InputPartition {}

  /** The number of rows in some fragments. */
  record Count(DatasetReference table, ScanOptions options) implements InputPartition {}

  /** The first {@code columns} columns of a query that the engine runs. */
  record Query(Location location, Sql query, int columns) implements InputPartition {}

  @Override
  public boolean supportColumnarReads(InputPartition partition) {
    return !(partition instanceof Count);
  }

  @Override
  public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
    if (partition instanceof Query part) {
      try (Database database = part.location.connect()) {
        return new ArrowBatches(database.sql(part.query, true), part.columns);
      }
    }
    Rows part = (Rows) partition;
    try (Dataset dataset = part.table.open()) {
      return new ArrowBatches(dataset.newScan(part.options).scanBatches(), Integer.MAX_VALUE);
    }
  }

  @Override
  public PartitionReader<InternalRow> createReader(InputPartition partition) {
    Count part = (Count) partition;
    InternalRow count;
    try (Dataset dataset = part.table.open();
        Scanner scanner = dataset.newScan(part.options)) {
      count = new GenericInternalRow(new Object[] {scanner.countRows()});
    }
    return new PartitionReader<>() {
      private int calls;

      @Override
      public boolean next() {
        return calls++ == 0;
      }

      @Override
      public InternalRow get() {
        return count;
      }

      @Override
      public void close() {}
    };
  }
}
