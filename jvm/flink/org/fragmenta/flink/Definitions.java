package org.fragmenta.flink;

import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.flink.table.catalog.Column;
import org.apache.flink.table.catalog.ResolvedCatalogTable;
import org.apache.flink.table.catalog.ResolvedSchema;
import org.apache.flink.table.catalog.TableChange;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeFamily;
import org.apache.flink.table.types.logical.VarCharType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;
import org.fragmenta.Database;
import org.fragmenta.SchemaChange;
import org.fragmenta.TableName;
import org.fragmenta.UnsupportedException;
import org.fragmenta.WriteParams;

/** Translates Flink's {@code CREATE TABLE} and {@code ALTER TABLE}. */
final class Definitions {
  private Definitions() {}

  static void create(Database database, TableName name, ResolvedCatalogTable table) {
    ResolvedSchema schema = table.getResolvedSchema();
    if (schema.getPrimaryKey().isPresent()) {
      throw TablesOnlyCatalog.unsupported("a primary key, which in Flink asks for upserts,");
    }
    if (!schema.getWatermarkSpecs().isEmpty() || table.getDistribution().isPresent()) {
      throw TablesOnlyCatalog.unsupported("a table with WATERMARK or DISTRIBUTED BY");
    }
    Map<String, String> properties = new HashMap<>(table.getOptions());
    String connector = properties.remove("connector");
    if (connector != null && !Set.of("fragmenta", "lance", "paimon").contains(connector)) {
      throw TablesOnlyCatalog.unsupported(
          "a table of the connector '" + connector + "' that is not temporary");
    }
    if (!table.getComment().isEmpty()) {
      properties.put(Types.COMMENT, table.getComment());
    }
    WriteParams params =
        new WriteParams.Builder()
            .withPartitionBy(table.getPartitionKeys())
            .withProperties(properties)
            .build();
    Schema columns = new Schema(schema.getColumns().stream().map(Definitions::field).toList());
    SchemaChange[] limits =
        schema.getColumns().stream().flatMap(Definitions::limit).toArray(SchemaChange[]::new);
    database.createTable(name, columns, params, limits).close();
  }

  static Stream<SchemaChange> translate(TableChange change) {
    if (change instanceof TableChange.SetOption set) {
      return Stream.of(SchemaChange.setOption(set.getKey(), set.getValue()));
    } else if (change instanceof TableChange.ResetOption reset) {
      return Stream.of(SchemaChange.removeOption(reset.getKey()));
    } else if (change instanceof TableChange.AddColumn add && add.getPosition() == null) {
      return Stream.concat(
          Stream.of(SchemaChange.addColumn(field(add.getColumn()))), limit(add.getColumn()));
    } else if (change instanceof TableChange.DropColumn drop) {
      return Stream.of(SchemaChange.dropColumn(drop.getColumnName(), false));
    } else if (change instanceof TableChange.ModifyColumnName rename) {
      return Stream.of(
          SchemaChange.renameColumn(rename.getOldColumnName(), rename.getNewColumnName()));
    } else if (change instanceof TableChange.ModifyPhysicalColumnType modify) {
      Field field = field(modify.getNewColumn());
      boolean isText = field.getType() instanceof ArrowType.Utf8;
      return Stream.of(
          isText
              ? SchemaChange.updateColumnLength(field.getName(), length(modify.getNewColumn()))
              : SchemaChange.updateColumnType(field),
          SchemaChange.updateColumnNullability(field.getName(), field.isNullable()));
    }
    throw TablesOnlyCatalog.unsupported("the change " + change);
  }

  private static Field field(Column column) {
    if (!column.isPhysical()) {
      throw TablesOnlyCatalog.unsupported(
          "the computed or metadata column '" + column.getName() + "'");
    }
    LogicalType type = column.getDataType().getLogicalType();
    if (!type.is(LogicalTypeFamily.CHARACTER_STRING)) {
      refuseLengths(column.getName(), type);
    }
    return Types.toStored(column.getName(), type, column.getComment().orElse(null));
  }

  /** The engine can limit the length of a text column, but not of bytes or of nested text. */
  private static void refuseLengths(String column, LogicalType type) {
    boolean isText = type.is(LogicalTypeFamily.CHARACTER_STRING);
    if ((isText || type.is(LogicalTypeFamily.BINARY_STRING))
        && LogicalTypeChecks.getLength(type) != VarCharType.MAX_LENGTH) {
      throw new UnsupportedException(
          "column '"
              + column
              + "': the length in "
              + type.copy(true)
              + (isText
                  ? " is not supported inside another type; use STRING"
                  : " is not supported; use BYTES"));
    }
    type.getChildren().forEach(child -> refuseLengths(column, child));
  }

  private static Stream<SchemaChange> limit(Column column) {
    return Stream.ofNullable(length(column))
        .map(length -> SchemaChange.updateColumnLength(column.getName(), length));
  }

  /** Returns the maximum length of a text column, or null if it has none. */
  private static Integer length(Column column) {
    LogicalType type = column.getDataType().getLogicalType();
    int length =
        type.is(LogicalTypeFamily.CHARACTER_STRING)
            ? LogicalTypeChecks.getLength(type)
            : VarCharType.MAX_LENGTH;
    return length == VarCharType.MAX_LENGTH ? null : length;
  }
}
