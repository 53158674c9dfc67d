package org.fragmenta.flink;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.fragmenta.AsOf;
import org.fragmenta.Database;
import org.fragmenta.InvalidInputException;
import org.fragmenta.NotFoundException;
import org.fragmenta.TableName;

/**
 * Makes the source or the sink of one statement. A hint's options arrive mixed with the table's
 * properties.
 */
record TableFactory(Database database)
    implements DynamicTableSourceFactory, DynamicTableSinkFactory {
  @Override
  public String factoryIdentifier() {
    return "fragmenta";
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of();
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Set.of();
  }

  /** The version that was the latest at the end of a millisecond. */
  static AsOf atMillis(long millis) {
    return AsOf.time(Instant.ofEpochMilli(millis).plus(999, ChronoUnit.MICROS));
  }

  private Relation relation(Context context, AsOf asOf) {
    TableName name = FragmentaCatalog.name(context.getObjectIdentifier().toObjectPath());
    return Relation.find(database, name, asOf)
        .orElseThrow(() -> new NotFoundException("table '" + name + "' does not exist"));
  }

  /** Returns the options that are not the table's own properties. */
  private static Map<String, String> hints(Context context, Relation table) {
    Map<String, String> hints = new HashMap<>(context.getCatalogTable().getOptions());
    // A new table is written with the options of its CREATE TABLE, as they were typed.
    hints
        .entrySet()
        .removeIf(
            hint ->
                hint.getValue()
                    .equals(table.properties().get(hint.getKey().toLowerCase(Locale.ROOT))));
    hints.remove("connector");
    return hints;
  }

  @Override
  public DynamicTableSource createDynamicTableSource(Context context) {
    Relation table =
        relation(
            context,
            context.getCatalogTable().getSnapshot().map(TableFactory::atMillis).orElse(null));
    Map<String, String> hints = hints(context, table);
    List<AsOf> versions = new ArrayList<>();
    Optional.ofNullable(hints.remove("scan.snapshot-id"))
        .map(Long::parseLong)
        .map(AsOf::version)
        .ifPresent(versions::add);
    Optional.ofNullable(hints.remove("scan.tag-name")).map(AsOf::tag).ifPresent(versions::add);
    Optional.ofNullable(hints.remove("scan.timestamp-millis"))
        .map(Long::parseLong)
        .map(TableFactory::atMillis)
        .ifPresent(versions::add);
    if (versions.size() + context.getCatalogTable().getSnapshot().stream().count() > 1) {
      throw new InvalidInputException(
          "a read of '" + table.name() + "' names more than one version");
    }
    Relation read = versions.isEmpty() ? table : relation(context, versions.get(0));
    if (!hints.isEmpty() && read.dataset() == null) {
      throw new InvalidInputException(
          "'" + read.name() + "' takes no option, such as " + hints.keySet());
    }
    if (!hints.isEmpty()) {
      read =
          new Relation(
              read.location(),
              read.name(),
              read.columns(),
              read.dataset().reference().withOverrides(hints).open());
    }
    return new TableSource(read, context.getPhysicalRowDataType());
  }

  @Override
  public DynamicTableSink createDynamicTableSink(Context context) {
    Relation table = relation(context, null);
    if (table.dataset() == null) {
      throw new InvalidInputException(
          "'" + table.name() + "' is a view or a system table, and cannot be written");
    }
    return new TableSink(
        table.dataset(), context.getCatalogTable().getResolvedSchema(), hints(context, table));
  }
}
