package org.fragmenta.flink;

import java.io.IOException;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.ProviderContext;
import org.apache.flink.table.connector.source.DataStreamScanProvider;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.abilities.SupportsFilterPushDown;
import org.apache.flink.table.connector.source.abilities.SupportsLimitPushDown;
import org.apache.flink.table.connector.source.abilities.SupportsProjectionPushDown;
import org.apache.flink.table.connector.source.abilities.SupportsReadingMetadata;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.expressions.ResolvedExpression;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.util.Collector;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.InvalidInputException;
import org.fragmenta.Location;
import org.fragmenta.NotFoundException;
import org.fragmenta.ScanOptions;
import org.fragmenta.Scanner;
import org.fragmenta.Sql;
import org.fragmenta.UnsupportedException;

/**
 * A bounded read of one version. Its input is the sequence of the splits' numbers, which Flink
 * checkpoints, so a job that restarts reads each split once.
 */
final class TableSource
    implements ScanTableSource,
        SupportsProjectionPushDown,
        SupportsReadingMetadata,
        SupportsFilterPushDown,
        SupportsLimitPushDown {
  private final Relation table;
  private DataType produced;
  private List<String> physical;
  private List<String> generated = List.of();
  private List<Sql> filters = List.of();
  private Long limit;

  TableSource(Relation table, DataType physicalRow) {
    this.table = table;
    this.produced = physicalRow;
    this.physical = DataType.getFieldNames(physicalRow);
  }

  @Override
  public TableSource copy() {
    TableSource copy = new TableSource(table, produced);
    copy.physical = physical;
    copy.generated = generated;
    copy.filters = filters;
    copy.limit = limit;
    return copy;
  }

  @Override
  public String asSummaryString() {
    return "Fragmenta " + table.name();
  }

  @Override
  public ChangelogMode getChangelogMode() {
    return ChangelogMode.insertOnly();
  }

  @Override
  public boolean supportsNestedProjection() {
    return false;
  }

  @Override
  public void applyProjection(int[][] columns, DataType row) {
    physical = Stream.of(columns).map(path -> physical.get(path[0])).toList();
    produced = row;
  }

  @Override
  public Map<String, DataType> listReadableMetadata() {
    return table.generatedColumns();
  }

  @Override
  public void applyReadableMetadata(List<String> columns, DataType row) {
    generated = columns;
    produced = row;
  }

  /** Flink applies every filter again, so it need not know which of them the engine took. */
  @Override
  public Result applyFilters(List<ResolvedExpression> conditions) {
    List<ResolvedExpression> taken =
        conditions.stream().filter(condition -> Filters.translate(condition).isPresent()).toList();
    filters = taken.stream().map(condition -> Filters.translate(condition).orElseThrow()).toList();
    return Result.of(taken, conditions);
  }

  @Override
  public void applyLimit(long rows) {
    limit = rows;
  }

  @Override
  public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
    List<String> columns = Stream.concat(physical.stream(), generated.stream()).toList();
    checkTypes(columns);
    TypeInformation<RowData> rows = context.createTypeInformation(produced);
    return new DataStreamScanProvider() {
      @Override
      public boolean isBounded() {
        return true;
      }

      @Override
      public DataStream<RowData> produceDataStream(
          ProviderContext provider, StreamExecutionEnvironment environment) {
        List<Split> splits = splits(columns, environment.getParallelism());
        int tasks =
            environment.getParallelism() > 0
                ? Math.min(environment.getParallelism(), splits.size())
                : splits.size();
        return environment
            .fromSequence(0, splits.size() - 1)
            .setParallelism(tasks)
            .flatMap(new Read(splits, columns.size()), rows)
            .setParallelism(tasks)
            .name(asSummaryString());
      }
    };
  }

  /** A hint may have chosen a version whose columns are not those that Flink has planned with. */
  private void checkTypes(List<String> columns) {
    for (int i = 0; i < columns.size(); i++) {
      String name = columns.get(i);
      Field field =
          table.columns().getFields().stream()
              .filter(each -> each.getName().equals(name))
              .findAny()
              .orElseThrow(
                  () ->
                      new NotFoundException(
                          "column '"
                              + name
                              + "' does not exist in this version of '"
                              + table.name()
                              + "'"));
      if (Types.toFlink(field).isEmpty()) {
        throw new UnsupportedException(
            "Flink has no type for column '"
                + name
                + "', which is "
                + field
                + "; leave it out, or cast it in a view");
      }
      LogicalType planned = produced.getChildren().get(i).getLogicalType();
      if (!table.typeOf(name).getLogicalType().copy(true).equals(planned.copy(true))
          || field.isNullable() && !planned.isNullable()) {
        throw new InvalidInputException(
            "column '" + name + "' has another type in this version of '" + table.name() + "'");
      }
    }
  }

  private List<Split> splits(List<String> columns, int workers) {
    if (table.dataset() == null) {
      Sql items =
          columns.isEmpty()
              ? Sql.of("0")
              : Sql.join(", ", columns.stream().map(Sql::name).toList());
      return List.of(
          new QuerySplit(
              table.location(), Sql.format("SELECT %s FROM %s", items, table.name().sql())));
    }
    ScanOptions.Builder options = new ScanOptions.Builder().portableTypes(true).columns(columns);
    Optional.of(Sql.join(" AND ", filters))
        .filter(all -> !filters.isEmpty() && table.dataset().accepts(all))
        .ifPresent(options::filter);
    Optional.ofNullable(limit).ifPresent(options::limit);
    try (Scanner scanner = table.dataset().newScan(options.build())) {
      List<ScanOptions> parts =
          scanner.split(workers).stream().map(Scanner.Split::options).toList();
      DatasetReference version = table.dataset().reference();
      return (parts.isEmpty() ? List.of(options.build()) : parts)
          .stream().<Split>map(part -> new ScanSplit(version, part)).toList();
    }
  }

  private interface Split extends Serializable {
    ArrowReader open();
  }

  private record ScanSplit(DatasetReference table, ScanOptions options) implements Split {
    @Override
    public ArrowReader open() {
      try (Dataset dataset = table.open()) {
        return dataset.newScan(options).scanBatches();
      }
    }
  }

  private record QuerySplit(Location location, Sql query) implements Split {
    @Override
    public ArrowReader open() {
      try (Database database = location.connect()) {
        return database.sql(query, true);
      }
    }
  }

  private record Read(List<Split> splits, int columns) implements FlatMapFunction<Long, RowData> {
    @Override
    public void flatMap(Long split, Collector<RowData> output) throws IOException {
      try (ArrowReader reader = splits.get(split.intValue()).open()) {
        VectorSchemaRoot batch = reader.getVectorSchemaRoot();
        List<FieldVector> vectors = batch.getFieldVectors().subList(0, columns);
        while (reader.loadNextBatch()) {
          for (int row = 0; row < batch.getRowCount(); row++) {
            output.collect(Cells.row(vectors, row));
          }
        }
      }
    }
  }
}
