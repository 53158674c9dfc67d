package org.fragmenta.spark;

import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.DateUnit;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.IntervalUnit;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.FieldType;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.BooleanType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DateType;
import org.apache.spark.sql.types.DayTimeIntervalType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.TimestampNTZType;
import org.apache.spark.sql.types.TimestampType;
import org.apache.spark.sql.types.UserDefinedType;
import org.apache.spark.sql.types.VarcharType;
import org.apache.spark.sql.types.YearMonthIntervalType;
import org.apache.spark.unsafe.types.UTF8String;
import org.fragmenta.Sql;
import org.fragmenta.UnsupportedException;

/** Maps between Spark's types and Arrow's portable ones. */
final class Types {
  private static final String COMMENT = "comment";

  /** The types without parameters. */
  private static final Map<DataType, ArrowType> PLAIN =
      Map.ofEntries(
          Map.entry(DataTypes.NullType, ArrowType.Null.INSTANCE),
          Map.entry(DataTypes.BooleanType, ArrowType.Bool.INSTANCE),
          Map.entry(DataTypes.ByteType, new ArrowType.Int(8, true)),
          Map.entry(DataTypes.ShortType, new ArrowType.Int(16, true)),
          Map.entry(DataTypes.IntegerType, new ArrowType.Int(32, true)),
          Map.entry(DataTypes.LongType, new ArrowType.Int(64, true)),
          Map.entry(
              DataTypes.FloatType, new ArrowType.FloatingPoint(FloatingPointPrecision.SINGLE)),
          Map.entry(
              DataTypes.DoubleType, new ArrowType.FloatingPoint(FloatingPointPrecision.DOUBLE)),
          Map.entry(DataTypes.StringType, ArrowType.Utf8.INSTANCE),
          Map.entry(DataTypes.BinaryType, ArrowType.Binary.INSTANCE),
          Map.entry(DataTypes.DateType, new ArrowType.Date(DateUnit.DAY)),
          Map.entry(DataTypes.TimestampType, new ArrowType.Timestamp(TimeUnit.MICROSECOND, "UTC")),
          Map.entry(
              DataTypes.TimestampNTZType, new ArrowType.Timestamp(TimeUnit.MICROSECOND, null)),
          Map.entry(
              DataTypes.createDayTimeIntervalType(), new ArrowType.Duration(TimeUnit.MICROSECOND)),
          Map.entry(
              DataTypes.createYearMonthIntervalType(),
              new ArrowType.Interval(IntervalUnit.YEAR_MONTH)));

  private Types() {}

  /** Returns the Spark type of a field in portable types, if Spark has one. */
  static Optional<DataType> toSpark(Field field) {
    List<DataType> children = new ArrayList<>();
    for (Field child : field.getChildren()) {
      if (!children.addAll(toSpark(child).stream().toList())) {
        return Optional.empty();
      }
    }
    ArrowType type = field.getType();
    if (type instanceof ArrowType.Decimal decimal && decimal.getBitWidth() == 128) {
      return Optional.of(DataTypes.createDecimalType(decimal.getPrecision(), decimal.getScale()));
    } else if (type instanceof ArrowType.List) {
      return Optional.of(DataTypes.createArrayType(children.get(0), true));
    } else if (type instanceof ArrowType.Map && children.get(0) instanceof StructType entry) {
      return Optional.of(
          DataTypes.createMapType(
              entry.fields()[0].dataType(), entry.fields()[1].dataType(), true));
    } else if (type instanceof ArrowType.Struct) {
      StructType struct = new StructType();
      for (int i = 0; i < children.size(); i++) {
        struct = struct.add(field.getChildren().get(i).getName(), children.get(i));
      }
      return Optional.of(struct);
    }
    return PLAIN.entrySet().stream()
        .filter(pair -> pair.getValue().equals(type))
        .map(Map.Entry::getKey)
        .findAny();
  }

  /**
   * Converts a column. One that Spark has no type for is shown as bytes, so that queries of the
   * other columns work. A scan must {@linkplain #checkReadable refuse} it.
   */
  static StructField toSparkColumn(Field field) {
    StructField column =
        DataTypes.createStructField(
            field.getName(), toSpark(field).orElse(DataTypes.BinaryType), field.isNullable());
    String comment = field.getMetadata().get(COMMENT);
    return comment == null ? column : column.withComment(comment);
  }

  static StructType toSpark(Schema schema) {
    // DataTypes.createStructType would refuse a result that has a name twice.
    return new StructType(
        schema.getFields().stream().map(Types::toSparkColumn).toArray(StructField[]::new));
  }

  /** Fails if Spark has no type for one of {@code columns} in {@code schema}. */
  static void checkReadable(Schema schema, String... columns) {
    for (Field field : schema.getFields()) {
      if (List.of(columns).contains(field.getName()) && toSpark(field).isEmpty()) {
        throw new UnsupportedException(
            "Spark has no type for column '"
                + field.getName()
                + "', which is "
                + field
                + "; leave it out, or cast it in a view");
      }
    }
  }

  static Schema toArrow(StructType schema) {
    return new Schema(Stream.of(schema.fields()).map(Types::toArrow).toList());
  }

  /**
   * Converts the columns of a write. They allow NULL at any depth, since the table decides that.
   */
  static Schema toWritten(StructType schema) {
    return toArrow(schema.toNullable());
  }

  static Field toArrow(StructField column) {
    Field field = toArrow(column.name(), column.dataType(), column.nullable(), column.name());
    Map<String, String> metadata =
        column.getComment().isEmpty() ? null : Map.of(COMMENT, column.getComment().get());
    return new Field(
        field.getName(),
        new FieldType(field.isNullable(), field.getType(), null, metadata),
        field.getChildren());
  }

  private static Field toArrow(String name, DataType type, boolean isNullable, String column) {
    ArrowType arrow = PLAIN.get(type);
    List<Field> children = List.of();
    if (type instanceof UserDefinedType<?> defined) {
      return toArrow(name, defined.sqlType(), isNullable, column);
    } else if (type instanceof VarcharType text && text.isUTF8BinaryCollation()) {
      arrow = ArrowType.Utf8.INSTANCE;
    } else if (type instanceof DayTimeIntervalType) {
      arrow = PLAIN.get(DataTypes.createDayTimeIntervalType());
    } else if (type instanceof YearMonthIntervalType) {
      arrow = PLAIN.get(DataTypes.createYearMonthIntervalType());
    } else if (type instanceof DecimalType decimal) {
      arrow = new ArrowType.Decimal(decimal.precision(), decimal.scale(), 128);
    } else if (type instanceof ArrayType array) {
      arrow = ArrowType.List.INSTANCE;
      children = List.of(toArrow("item", array.elementType(), array.containsNull(), column));
    } else if (type instanceof MapType map) {
      arrow = new ArrowType.Map(false);
      List<Field> pair =
          List.of(
              toArrow("key", map.keyType(), false, column),
              toArrow("value", map.valueType(), map.valueContainsNull(), column));
      children =
          List.of(new Field("entries", FieldType.notNullable(ArrowType.Struct.INSTANCE), pair));
    } else if (type instanceof StructType struct) {
      arrow = ArrowType.Struct.INSTANCE;
      children =
          Stream.of(struct.fields())
              .map(part -> toArrow(part.name(), part.dataType(), part.nullable(), column))
              .toList();
    } else if (arrow == null) {
      throw new UnsupportedException(
          "column '" + column + "': the type " + type.sql() + " is not supported");
    }
    return new Field(name, new FieldType(isNullable, arrow, null), children);
  }

  /**
   * Converts one of Spark's internal values to a parameter of {@link Sql}, if that keeps its
   * meaning.
   */
  static Optional<Sql> toParameter(Object value, DataType type) {
    if (value == null) {
      return Optional.of(Sql.value(null));
    } else if (type instanceof DateType) {
      return Optional.of(Sql.value(LocalDate.ofEpochDay((Integer) value)));
    } else if (type instanceof TimestampType || type instanceof TimestampNTZType) {
      Instant time = Instant.EPOCH.plus((Long) value, ChronoUnit.MICROS);
      return Optional.of(
          Sql.value(
              type instanceof TimestampType
                  ? time
                  : LocalDateTime.ofInstant(time, ZoneOffset.UTC)));
    } else if (value instanceof Decimal number) {
      return Optional.of(Sql.value(number.toJavaBigDecimal()));
    } else if (value instanceof UTF8String text
        && text.isValid()
        && type instanceof StringType string) {
      return Optional.of(Sql.value(text.toString())).filter(any -> string.isUTF8BinaryCollation());
    }
    boolean isPlain =
        type instanceof NumericType || type instanceof BooleanType || type instanceof BinaryType;
    return Optional.of(value).filter(any -> isPlain).map(Sql::value);
  }
}
