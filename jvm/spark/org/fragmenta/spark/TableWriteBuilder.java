package org.fragmenta.spark;

import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.MergeSummary;
import org.apache.spark.sql.connector.write.SupportsDynamicOverwrite;
import org.apache.spark.sql.connector.write.SupportsOverwriteV2;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.WriteSummary;
import org.apache.spark.sql.types.StructType;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.Sql;
import org.fragmenta.UnsupportedException;
import org.fragmenta.WriteParams;

/** Plans an append or an overwrite of an existing table. */
final class TableWriteBuilder implements SupportsOverwriteV2, SupportsDynamicOverwrite {
  private static final String SESSION_MODE = "spark.sql.sources.partitionOverwriteMode";

  private final Dataset dataset;
  private final StructType columns;
  private final WriteOptions options;
  private Sql filter;
  private Function<List<Change>, Dataset> commit;

  TableWriteBuilder(Dataset dataset, LogicalWriteInfo info) {
    this.dataset = dataset;
    this.columns = info.schema();
    this.options = WriteOptions.of(info.options());
    this.commit = dataset::commit;
  }

  @Override
  public boolean canOverwrite(Predicate[] predicates) {
    return new Filters(dataset).all(predicates).isPresent();
  }

  @Override
  public WriteBuilder overwrite(Predicate[] predicates) {
    boolean isWhole =
        Stream.of(predicates).allMatch(predicate -> predicate.name().equals("ALWAYS_TRUE"));
    if (!isWhole) {
      filter =
          new Filters(dataset)
              .all(predicates)
              .orElseThrow(
                  () ->
                      new UnsupportedException(
                          "an overwrite where "
                              + Arrays.toString(predicates)
                              + " is not supported; compare columns with values"));
    }
    if ((isWhole || namesSomePartitionColumns(predicates)) && isDynamicByDefault()) {
      commit = dataset::overwritePartitions;
    } else {
      commit = isWhole ? dataset::overwrite : changes -> dataset.overwrite(changes, filter);
    }
    return this;
  }

  /**
   * Whether the predicates are those of a {@code PARTITION} clause that leaves some partition
   * column open.
   */
  private boolean namesSomePartitionColumns(Predicate[] predicates) {
    List<String> partitioning = dataset.getPartitionColumns();
    return predicates.length < partitioning.size()
        && Stream.of(predicates)
            .allMatch(
                predicate ->
                    predicate.name().equals("<=>")
                        && predicate.children()[0] instanceof NamedReference column
                        && partitioning.contains(column.fieldNames()[0]));
  }

  /** The write's option comes first, then the session's setting, and then the table's property. */
  private boolean isDynamicByDefault() {
    if (options.isDynamic() != null) {
      return options.isDynamic();
    }
    return !SparkSession.active().sessionState().conf().contains(SESSION_MODE)
        && Boolean.parseBoolean(dataset.getProperties().get("dynamic-partition-overwrite"));
  }

  @Override
  public WriteBuilder overwriteDynamicPartitions() {
    boolean isStatic = Boolean.FALSE.equals(options.isDynamic());
    // A PARTITION clause may have fixed some of the columns, and Spark does not pass it here.
    if (isStatic && dataset.getPartitionColumns().size() > 1) {
      throw new UnsupportedException(
          "the option partitionOverwriteMode cannot make a dynamic overwrite static in a table with several partition columns; set "
              + SESSION_MODE
              + " to static");
    }
    commit = isStatic ? dataset::overwrite : dataset::overwritePartitions;
    return this;
  }

  @Override
  public Write build() {
    RowWriter.Target target = new NewRows(dataset.reference(), options.params(), filter);
    return new StagedWrite(dataset, new RowWriter.Factory(columns, target), this::commit);
  }

  /**
   * Spark runs a {@code MERGE} that only inserts as an append. It must still conflict with a
   * concurrent insert or update, which could have matched.
   */
  private void commit(List<Change> changes, WriteSummary summary) {
    (summary instanceof MergeSummary
            ? dataset.commitDerived("merge", changes)
            : commit.apply(changes))
        .close();
  }

  /**
   * Stages new fragments of an existing table. Each row must pass {@code filter}, unless that is
   * null.
   */
  record NewRows(DatasetReference table, WriteParams params, Sql filter)
      implements RowWriter.Target {
    @Override
    public ChangeWriter open(VectorSchemaRoot root) {
      try (Dataset version = table.open()) {
        return version.newFragments(root, params, filter);
      }
    }
  }
}
