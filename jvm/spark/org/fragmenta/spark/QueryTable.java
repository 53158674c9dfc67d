package org.fragmenta.spark;

import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.fragmenta.Database;
import org.fragmenta.InvalidInputException;
import org.fragmenta.Location;
import org.fragmenta.Sql;

/**
 * A relation that the engine's SQL reads, in one task: a system table, a plain view or a search.
 */
final class QueryTable implements SupportsRead, SupportsMetadataColumns {
  private final String name;
  private final Location location;
  private final Sql relation;
  private final Schema schema;
  private final List<StructField> shown;
  private final List<StructField> hidden;

  /**
   * Finds the relation's columns. It must also have those in {@code hiddenNames}, which {@code *}
   * leaves out.
   */
  QueryTable(String name, Database database, Sql relation, String... hiddenNames) {
    this.name = name;
    this.location = database.location();
    this.relation = relation;
    schema = database.columnsOf(relation, hiddenNames);
    List<StructField> all = List.of(Types.toSpark(schema).fields());
    shown = all.subList(0, all.size() - hiddenNames.length);
    hidden = all.subList(shown.size(), all.size());
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Column[] columns() {
    return shown.stream()
        .map(field -> Column.create(field.name(), field.dataType(), field.nullable()))
        .toArray(Column[]::new);
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    return hidden.stream().map(HiddenColumn::of).toArray(MetadataColumn[]::new);
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(TableCapability.BATCH_READ);
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    if (!options.isEmpty()) {
      throw new InvalidInputException(
          name + " takes no option, such as '" + options.keySet().iterator().next() + "'");
    }
    return new SupportsPushDownRequiredColumns() {
      private List<StructField> wanted = shown;

      @Override
      public void pruneColumns(StructType required) {
        wanted =
            Stream.of(required.fieldNames())
                .map(column -> Types.toSparkColumn(schema.findField(column)))
                .toList();
      }

      @Override
      public Scan build() {
        StructType columns = DataTypes.createStructType(wanted);
        Types.checkReadable(schema, columns.fieldNames());
        Sql items =
            wanted.isEmpty()
                ? Sql.of("0")
                : Sql.join(", ", Stream.of(columns.fieldNames()).map(Sql::name).toList());
        Sql query = Sql.format("SELECT %s FROM %s", items, relation);
        return new QueryScan(columns, new Readers.Query(location, query, wanted.size()));
      }
    };
  }

  private record QueryScan(StructType readSchema, Readers.Query partition) implements Scan, Batch {
    @Override
    public String description() {
      return "FragmentaQuery: " + partition.query().text();
    }

    @Override
    public Batch toBatch() {
      return this;
    }

    @Override
    public InputPartition[] planInputPartitions() {
      return new InputPartition[] {partition};
    }

    @Override
    public PartitionReaderFactory createReaderFactory() {
      return new Readers();
    }
  }
}
