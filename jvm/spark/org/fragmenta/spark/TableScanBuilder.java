package org.fragmenta.spark;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.fragmenta.Dataset;
import org.fragmenta.ScanOptions;
import org.fragmenta.Sql;

/** Takes the columns, filters, limit and count that Spark pushes into a scan. */
final class TableScanBuilder
    implements SupportsPushDownRequiredColumns,
        SupportsPushDownV2Filters,
        SupportsPushDownLimit,
        SupportsPushDownAggregates {
  private final Dataset dataset;
  private final ScanOptions.Builder options = new ScanOptions.Builder().portableTypes(true);
  private StructType columns;
  private Predicate[] pushed = {};
  private boolean counts;

  TableScanBuilder(Dataset dataset, StructType columns, boolean isForChange) {
    this.dataset = dataset;
    this.columns = columns;
    options.forChange(isForChange);
  }

  @Override
  public void pruneColumns(StructType required) {
    // Spark may ask for part of a struct. It gets the whole column, and takes that apart itself.
    Map<String, StructField> whole = new HashMap<>();
    Stream.of(Types.toSpark(dataset.getPortableSchema()).fields())
        .forEach(field -> whole.put(field.name(), field));
    columns =
        DataTypes.createStructType(
            Stream.of(required.fields())
                .map(field -> whole.getOrDefault(field.name(), field))
                .toList());
  }

  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    Filters filters = new Filters(dataset);
    Optional<Sql> filter = filters.all(predicates);
    pushed = predicates;
    if (filter.isEmpty()) {
      pushed =
          Stream.of(predicates)
              .filter(one -> filters.all(one).isPresent())
              .toArray(Predicate[]::new);
      filter = filters.all(pushed);
    }
    if (filter.isEmpty() || pushed.length == 0) {
      pushed = new Predicate[0];
      return predicates;
    }
    options.filter(filter.get());
    return Stream.of(predicates)
        .filter(one -> Stream.of(pushed).noneMatch(taken -> taken == one))
        .toArray(Predicate[]::new);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return pushed;
  }

  @Override
  public boolean pushLimit(int limit) {
    if (!counts) {
      options.limit(limit);
    }
    return !counts;
  }

  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    counts =
        aggregation.groupByExpressions().length == 0
            && aggregation.aggregateExpressions().length == 1
            && aggregation.aggregateExpressions()[0] instanceof CountStar;
    return counts;
  }

  @Override
  public Scan build() {
    StructType read = counts ? new StructType() : columns;
    Types.checkReadable(dataset.getPortableSchema(), read.fieldNames());
    ScanOptions scan =
        options
            .columns(Stream.of(read.fieldNames()).map(HiddenColumn::engineName).toList())
            .build();
    return new TableScan(
        dataset, scan, counts ? read.add("count(*)", DataTypes.LongType, false) : read, counts);
  }
}
