package org.fragmenta.spark;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.ColumnDefaultValue;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.expressions.LiteralValue;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.VarcharType;
import org.fragmenta.ColumnInfo;
import org.fragmenta.Dataset;

/**
 * The columns that Spark is shown.
 *
 * <p>Spark gives a value to every column of a table that it writes. So the target of a write shows
 * only the columns that may be written, with their defaults. The others are hidden, and a condition
 * can still name them.
 */
final class TableColumns {
  private final List<Column> shown = new ArrayList<>();
  private final List<MetadataColumn> hidden = new ArrayList<>(HiddenColumn.OF_ROWS);

  TableColumns(Dataset dataset, boolean isTarget) {
    List<Field> fields = dataset.getPortableSchema().getFields();
    List<ColumnInfo> rules = dataset.getColumns();
    boolean needsDefaults = isTarget && rules.stream().anyMatch(ColumnInfo::hasDefault);
    Map<String, Literal> defaults = needsDefaults ? constantDefaults(dataset) : Map.of();
    for (int i = 0; i < fields.size(); i++) {
      ColumnInfo rule = rules.get(i);
      StructField field = Types.toSparkColumn(fields.get(i));
      hidden.removeIf(column -> column.name().equalsIgnoreCase(field.name()));
      if (isTarget && (rule.isGenerated() || Types.toSpark(fields.get(i)).isEmpty())) {
        hidden.add(HiddenColumn.of(field));
        continue;
      }
      DataType type =
          rule.maxLength() == null
              ? field.dataType()
              : VarcharType.apply(Math.toIntExact(rule.maxLength()));
      ColumnDefaultValue value =
          isTarget && rule.hasDefault() ? defaultOf(field, defaults.get(field.name())) : null;
      String comment = field.getComment().isEmpty() ? null : field.getComment().get();
      shown.add(Column.create(field.name(), type, field.nullable(), comment, value, null));
    }
  }

  private static Map<String, Literal> constantDefaults(Dataset dataset) {
    ArrowBatches.Collected row = ArrowBatches.collect(dataset.constantDefaults());
    Map<String, Literal> values = new HashMap<>();
    for (StructField field : row.readSchema().fields()) {
      values.put(
          field.name(),
          new Literal(row.rows()[0].get(values.size(), field.dataType()), field.dataType()));
    }
    return values;
  }

  /**
   * A default that varies from row to row becomes an expression that raises an error. With no
   * default at all, Spark would write NULL.
   */
  private static ColumnDefaultValue defaultOf(StructField field, Literal constant) {
    String refusal = "this column has a default that Spark cannot compute, so give its values";
    String sql =
        constant != null
            ? constant.sql()
            : "CAST(raise_error("
                + Literal.create(refusal, DataTypes.StringType).sql()
                + ") AS "
                + field.dataType().sql()
                + ")";
    return new ColumnDefaultValue(sql, new LiteralValue<>(null, field.dataType()));
  }

  Column[] shown() {
    return shown.toArray(Column[]::new);
  }

  MetadataColumn[] hidden() {
    return hidden.toArray(MetadataColumn[]::new);
  }

  StructType shownSchema() {
    return DataTypes.createStructType(
        shown.stream()
            .map(
                column ->
                    DataTypes.createStructField(
                        column.name(), plain(column.dataType()), column.nullable()))
            .toList());
  }

  private static DataType plain(DataType type) {
    return type instanceof VarcharType ? DataTypes.StringType : type;
  }
}
