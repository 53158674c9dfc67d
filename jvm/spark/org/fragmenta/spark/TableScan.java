package org.fragmenta.spark;

import java.util.List;
import java.util.OptionalLong;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.types.StructType;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.ScanOptions;
import org.fragmenta.Scanner;

/**
 * A scan of one version of a table. The driver searches the indexes, so a task starts only where
 * rows may match.
 */
final class TableScan implements Scan, Batch, SupportsReportStatistics {
  private final Dataset dataset;
  private final ScanOptions options;
  private final StructType columns;
  private final boolean counts;
  private List<Scanner.Split> splits;
  private String plan;

  TableScan(Dataset dataset, ScanOptions options, StructType columns, boolean counts) {
    this.dataset = dataset;
    this.options = options;
    this.columns = columns;
    this.counts = counts;
  }

  private synchronized List<Scanner.Split> splits() {
    if (splits == null) {
      try (Scanner scanner = dataset.newScan(options)) {
        splits = scanner.split(SparkSession.active().sparkContext().defaultParallelism());
      }
    }
    return splits;
  }

  @Override
  public StructType readSchema() {
    return columns;
  }

  @Override
  public synchronized String description() {
    if (plan == null) {
      try (Scanner scanner = dataset.newScan(options)) {
        plan = (counts ? "FragmentaCount: " : "FragmentaScan: ") + scanner.explain();
      }
    }
    return plan;
  }

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public InputPartition[] planInputPartitions() {
    DatasetReference table = dataset.reference();
    if (!counts) {
      return splits().stream()
          .map(split -> new Readers.Rows(table, split.options()))
          .toArray(InputPartition[]::new);
    }
    // Spark adds the counts up, and a sum of none would be NULL.
    Stream<ScanOptions> parts =
        splits().isEmpty() ? Stream.of(options) : splits().stream().map(Scanner.Split::options);
    return parts.map(part -> new Readers.Count(table, part)).toArray(InputPartition[]::new);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new Readers();
  }

  private record Estimate(OptionalLong sizeInBytes, OptionalLong numRows) implements Statistics {}

  @Override
  public Statistics estimateStatistics() {
    long rows =
        counts ? splits().size() + 1 : splits().stream().mapToLong(Scanner.Split::rows).sum();
    return new Estimate(
        OptionalLong.of(rows * Math.max(columns.defaultSize(), 1)), OptionalLong.of(rows));
  }
}
