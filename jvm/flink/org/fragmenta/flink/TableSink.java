package org.fragmenta.flink;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.flink.table.catalog.ResolvedSchema;
import org.apache.flink.table.catalog.StagedTable;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.connector.sink.abilities.SupportsOverwrite;
import org.apache.flink.table.connector.sink.abilities.SupportsPartitioning;
import org.apache.flink.table.connector.sink.abilities.SupportsStaging;
import org.apache.flink.table.connector.sink.abilities.SupportsTargetColumnWriting;
import org.apache.flink.table.types.logical.RowType;
import org.fragmenta.Dataset;
import org.fragmenta.InvalidInputException;
import org.fragmenta.Sql;
import org.fragmenta.UnsupportedException;
import org.fragmenta.WriteParams;

/**
 * Plans an {@code INSERT}. It takes only new rows, so Flink refuses a query that updates its
 * results.
 */
final class TableSink
    implements DynamicTableSink,
        SupportsOverwrite,
        SupportsPartitioning,
        SupportsStaging,
        SupportsTargetColumnWriting {
  private static final String DYNAMIC = "dynamic-partition-overwrite";
  private static final String PARALLELISM = "sink.parallelism";
  private static final String FRAGMENT_ROWS = "rows_per_fragment";

  private final Dataset dataset;
  private final ResolvedSchema schema;
  private final Map<String, String> hints;
  private boolean overwrites;
  private Map<String, String> partition = Map.of();

  /** The columns that the statement lists, or null if it lists none. */
  private List<String> listed;

  TableSink(Dataset dataset, ResolvedSchema schema, Map<String, String> hints) {
    this.dataset = dataset;
    this.schema = schema;
    this.hints = hints;
    hints.forEach(
        (name, value) -> {
          boolean isCount = name.equals(PARALLELISM) || name.equals(FRAGMENT_ROWS);
          if (!isCount && !name.equals(DYNAMIC)) {
            throw new InvalidInputException(
                "a write has no option '"
                    + name
                    + "'; it has "
                    + List.of(DYNAMIC, PARALLELISM, FRAGMENT_ROWS));
          }
          if (!value.matches(isCount ? "[1-9][0-9]{0,8}" : "(?i)true|false")) {
            throw new InvalidInputException(
                "option '"
                    + name
                    + "' must be "
                    + (isCount ? "a whole number above 0" : "true or false")
                    + ", not '"
                    + value
                    + "'");
          }
        });
  }

  @Override
  public TableSink copy() {
    TableSink copy = new TableSink(dataset, schema, hints);
    copy.overwrites = overwrites;
    copy.partition = partition;
    copy.listed = listed;
    return copy;
  }

  @Override
  public String asSummaryString() {
    return "Fragmenta " + dataset.name();
  }

  @Override
  public ChangelogMode getChangelogMode(ChangelogMode requested) {
    return ChangelogMode.insertOnly();
  }

  @Override
  public void applyOverwrite(boolean isOverwrite) {
    overwrites = isOverwrite;
  }

  @Override
  public void applyStaticPartition(Map<String, String> values) {
    partition = values;
  }

  /**
   * Flink gives NULL for the other columns. They are left out of the write, so that they get their
   * defaults.
   */
  @Override
  public boolean applyTargetColumns(int[][] columns) {
    listed =
        columns.length == 0
            ? null
            : Stream.of(columns).map(path -> schema.getColumnNames().get(path[0])).toList();
    return true;
  }

  /**
   * Without this, Flink would drop the old table first, although the session asks for atomicity.
   */
  @Override
  public StagedTable applyStaging(StagingContext context) {
    throw new UnsupportedException(
        "table.rtas-ctas.atomicity-enabled is not supported; INSERT OVERWRITE replaces a table's rows atomically");
  }

  @Override
  public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
    if (overwrites && !context.isBounded()) {
      throw new UnsupportedException(
          "INSERT OVERWRITE is not supported in a streaming job; set execution.runtime-mode to batch");
    }
    RowType row = (RowType) schema.toPhysicalRowDataType().getLogicalType();
    List<String> written =
        row.getFieldNames().stream()
            .filter(name -> listed == null || listed.contains(name) || partition.containsKey(name))
            .toList();
    WriteParams.Builder params = new WriteParams.Builder();
    Optional.ofNullable(hints.get(FRAGMENT_ROWS))
        .map(Integer::parseInt)
        .ifPresent(params::withMaxRowsPerFile);
    StagingSink sink =
        new StagingSink(
            dataset.reference(), row, written, params.build(), mode(), partitionFilter());
    return SinkV2Provider.of(
        sink, Optional.ofNullable(hints.get(PARALLELISM)).map(Integer::valueOf).orElse(null));
  }

  /**
   * In Flink, an overwrite replaces only the partitions that it has rows for, unless the table or a
   * hint says otherwise.
   */
  private StagingSink.Mode mode() {
    if (!overwrites) {
      return StagingSink.Mode.APPEND;
    }
    boolean isDynamic =
        Boolean.parseBoolean(
            hints.getOrDefault(DYNAMIC, dataset.getProperties().getOrDefault(DYNAMIC, "true")));
    boolean leavesSomeOpen = partition.size() < dataset.getPartitionColumns().size();
    return isDynamic && leavesSomeOpen
        ? StagingSink.Mode.OVERWRITE_PARTITIONS
        : StagingSink.Mode.OVERWRITE;
  }

  /** Returns the filter of a {@code PARTITION} clause, or null. Flink gives its values as text. */
  private Sql partitionFilter() {
    if (!overwrites || partition.isEmpty()) {
      return null;
    }
    Stream<Sql> tests =
        partition.entrySet().stream()
            .map(
                column ->
                    Sql.format("%s = %s", Sql.name(column.getKey()), Sql.value(column.getValue())));
    return Sql.join(" AND ", tests.toList());
  }
}
