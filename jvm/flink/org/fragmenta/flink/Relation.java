package org.fragmenta.flink;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.catalog.CatalogTable;
import org.apache.flink.table.types.DataType;
import org.fragmenta.AsOf;
import org.fragmenta.ColumnInfo;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.Location;
import org.fragmenta.NotFoundException;
import org.fragmenta.TableName;

/**
 * Something that Flink can read: a version of a table, or else a system table or a plain view,
 * which only SQL reads.
 *
 * @param columns its columns, in portable types
 * @param dataset the version, or null for the other kinds
 */
record Relation(Location location, TableName name, Schema columns, Dataset dataset) {
  static Optional<Relation> find(Database database, TableName name, AsOf asOf) {
    Optional<Dataset> latest = database.findDataset(name);
    if (latest.isEmpty()) {
      return asOf == null ? readBySql(database, name) : Optional.empty();
    }
    Dataset dataset = asOf == null ? latest.get() : database.dataset(name, asOf);
    return Optional.of(
        new Relation(database.location(), name, dataset.getPortableSchema(), dataset));
  }

  private static Optional<Relation> readBySql(Database database, TableName name) {
    try {
      return Optional.of(
          new Relation(database.location(), name, database.columnsOf(name.sql()), null));
    } catch (NotFoundException missing) {
      return Optional.empty();
    }
  }

  Map<String, String> properties() {
    return dataset == null ? new HashMap<>() : dataset.getProperties();
  }

  /**
   * Returns the columns that no write may give. Flink knows them as virtual metadata, which {@code
   * INSERT} leaves out.
   */
  Map<String, DataType> generatedColumns() {
    Map<String, DataType> generated = new LinkedHashMap<>();
    for (ColumnInfo column : dataset == null ? List.<ColumnInfo>of() : dataset.getColumns()) {
      if (column.isGenerated() || Types.toFlink(columns.findField(column.name())).isEmpty()) {
        generated.put(column.name(), typeOf(column.name()));
      }
    }
    return generated;
  }

  /**
   * Returns a column's type. One that Flink has no type for is shown as bytes, and a read of it is
   * refused.
   */
  DataType typeOf(String column) {
    Field field = columns.findField(column);
    DataType type = Types.toFlink(field).orElse(DataTypes.BYTES());
    if (dataset != null) {
      type =
          Types.refined(
              type,
              dataset.getSchema().findField(column),
              dataset.getColumns().get(columns.getFields().indexOf(field)));
    }
    return field.isNullable() ? type : type.notNull();
  }

  CatalogTable.Builder describe() {
    org.apache.flink.table.api.Schema.Builder schema =
        org.apache.flink.table.api.Schema.newBuilder();
    Map<String, DataType> generated = generatedColumns();
    for (Field field : columns.getFields()) {
      if (generated.containsKey(field.getName())) {
        schema.columnByMetadata(field.getName(), generated.get(field.getName()), true);
      } else {
        schema.column(field.getName(), typeOf(field.getName()));
      }
      Optional.ofNullable(field.getMetadata().get(Types.COMMENT)).ifPresent(schema::withComment);
    }
    Map<String, String> options = properties();
    String comment = options.remove(Types.COMMENT);
    List<String> partitioning = dataset == null ? List.of() : dataset.getPartitionColumns();
    return CatalogTable.newBuilder()
        .schema(schema.build())
        .comment(comment)
        .partitionKeys(partitioning)
        .options(options);
  }
}
