package org.fragmenta.flink;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.ArrayType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.MapType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;
import org.fragmenta.ColumnInfo;
import org.fragmenta.UnsupportedException;

/** Maps between Flink's types and Arrow's portable ones. */
final class Types {
  static final String COMMENT = "comment";

  private static final int MICROS_DIGITS = 6;
  private static final int MILLIS_DIGITS = 3;

  private Types() {}

  /** Returns the Flink type of a field in portable types, if Flink has one. */
  static Optional<DataType> toFlink(Field field) {
    List<DataType> children =
        field.getChildren().stream().flatMap(child -> toFlink(child).stream()).toList();
    if (children.size() < field.getChildren().size()) {
      return Optional.empty();
    }
    ArrowType type = field.getType();
    return Optional.ofNullable(
        switch (type.getTypeID()) {
          case Bool -> DataTypes.BOOLEAN();
          case Int ->
              switch (((ArrowType.Int) type).getBitWidth()) {
                case 8 -> DataTypes.TINYINT();
                case 16 -> DataTypes.SMALLINT();
                case 32 -> DataTypes.INT();
                default -> DataTypes.BIGINT();
              };
          case FloatingPoint ->
              ((ArrowType.FloatingPoint) type).getPrecision() == FloatingPointPrecision.SINGLE
                  ? DataTypes.FLOAT()
                  : DataTypes.DOUBLE();
          case Decimal -> {
            ArrowType.Decimal decimal = (ArrowType.Decimal) type;
            yield decimal.getBitWidth() == 128
                ? DataTypes.DECIMAL(decimal.getPrecision(), decimal.getScale())
                : null;
          }
          case Utf8, Null -> DataTypes.STRING();
          case Binary -> DataTypes.BYTES();
          case Date -> DataTypes.DATE();
          case Time -> DataTypes.TIME(MILLIS_DIGITS);
          case Timestamp -> timestamp((ArrowType.Timestamp) type, MICROS_DIGITS);
          case List -> DataTypes.ARRAY(children.get(0));
          case Map ->
              DataTypes.MAP(
                  children.get(0).getChildren().get(0), children.get(0).getChildren().get(1));
          case Struct ->
              DataTypes.ROW(
                  IntStream.range(0, children.size())
                      .mapToObj(
                          i ->
                              DataTypes.FIELD(
                                  field.getChildren().get(i).getName(), children.get(i)))
                      .toList());
          default -> null;
        });
  }

  private static DataType timestamp(ArrowType.Timestamp type, int digits) {
    return type.getTimezone() == null
        ? DataTypes.TIMESTAMP(digits)
        : DataTypes.TIMESTAMP_LTZ(digits);
  }

  /** Narrows a column's type to what its stored form and its rules allow. */
  static DataType refined(DataType type, Field stored, ColumnInfo rules) {
    if (stored.getType() instanceof ArrowType.Timestamp time) {
      return timestamp(time, Math.min(MICROS_DIGITS, MILLIS_DIGITS * time.getUnit().ordinal()));
    }
    return rules.maxLength() == null ? type : DataTypes.VARCHAR(Math.toIntExact(rules.maxLength()));
  }

  /** Converts a column of a new table. */
  static Field toStored(String name, LogicalType type, String comment) {
    Field field = toPortable(name, type, name);
    ArrowType stored = field.getType();
    if (stored instanceof ArrowType.Timestamp time
        && LogicalTypeChecks.getPrecision(type) <= MILLIS_DIGITS) {
      stored = new ArrowType.Timestamp(TimeUnit.MILLISECOND, time.getTimezone());
    }
    Map<String, String> metadata = comment == null ? null : Map.of(COMMENT, comment);
    return new Field(
        name, new FieldType(type.isNullable(), stored, null, metadata), field.getChildren());
  }

  /** Converts a type within {@code column}. */
  static Field toPortable(String name, LogicalType type, String column) {
    List<Field> children = List.of();
    ArrowType arrow =
        switch (type.getTypeRoot()) {
          case BOOLEAN -> ArrowType.Bool.INSTANCE;
          case TINYINT -> new ArrowType.Int(8, true);
          case SMALLINT -> new ArrowType.Int(16, true);
          case INTEGER -> new ArrowType.Int(32, true);
          case BIGINT -> new ArrowType.Int(64, true);
          case FLOAT -> new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE);
          case DOUBLE -> new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE);
          case DECIMAL ->
              new ArrowType.Decimal(
                  LogicalTypeChecks.getPrecision(type), LogicalTypeChecks.getScale(type), 128);
          case CHAR, VARCHAR -> ArrowType.Utf8.INSTANCE;
          case BINARY, VARBINARY -> ArrowType.Binary.INSTANCE;
          case DATE -> new ArrowType.Date(DateUnit.DAY);
          case TIME_WITHOUT_TIME_ZONE -> new ArrowType.Time(TimeUnit.NANOSECOND, 64);
          case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE -> {
            String zone = type.is(LogicalTypeRoot.TIMESTAMP_WITHOUT_TIME_ZONE) ? null : "UTC";
            yield LogicalTypeChecks.getPrecision(type) > MICROS_DIGITS
                ? null
                : new ArrowType.Timestamp(TimeUnit.MICROSECOND, zone);
          }
          case ARRAY -> {
            children = List.of(toPortable("item", ((ArrayType) type).getElementType(), column));
            yield ArrowType.List.INSTANCE;
          }
          case MAP -> {
            Field key = toPortable("key", ((MapType) type).getKeyType(), column);
            Field required =
                new Field("key", FieldType.notNullable(key.getType()), key.getChildren());
            List<Field> pair =
                List.of(required, toPortable("value", ((MapType) type).getValueType(), column));
            children =
                List.of(
                    new Field("entries", FieldType.notNullable(ArrowType.Struct.INSTANCE), pair));
            yield new ArrowType.Map(false);
          }
          case ROW -> {
            children =
                ((RowType) type)
                    .getFields().stream()
                        .map(part -> toPortable(part.getName(), part.getType(), column))
                        .toList();
            yield ArrowType.Struct.INSTANCE;
          }
          default -> null;
        };
    if (arrow == null) {
      throw new UnsupportedException(
          "column '" + column + "': the type " + type.asSummaryString() + " is not supported");
    }
    return new Field(name, new FieldType(type.isNullable(), arrow, null), children);
  }
}
