package org.fragmenta.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedArgumentExpression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.util.ArrayData;
import org.apache.spark.sql.catalyst.util.MapData;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import org.fragmenta.InvalidInputException;
import org.fragmenta.Sql;
import org.fragmenta.UnsupportedException;
import scala.Function1;
import scala.Option;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/**
 * A table function that the engine runs. Its arguments must be constants, and the first names the
 * table.
 */
record SearchFunction(String name) implements Function1<Seq<Expression>, LogicalPlan> {
  static final List<String> NAMES = List.of("full_text_search", "vector_search", "hybrid_search");

  @Override
  public LogicalPlan apply(Seq<Expression> given) {
    SparkSession spark = SparkSession.active();
    ResolvedName table = null;
    List<Sql> arguments = new ArrayList<>();
    for (Expression argument : CollectionConverters.asJava(given)) {
      String key = argument instanceof NamedArgumentExpression named ? named.key() : null;
      Expression value =
          argument instanceof NamedArgumentExpression named ? named.value() : argument;
      if (!value.foldable()) {
        throw new UnsupportedException(
            "an argument of "
                + name
                + " that is no constant, such as "
                + value.sql()
                + ", is not supported");
      }
      Sql sql = toSql(value.eval(null), value.dataType());
      int filterPosition = name.equals("full_text_search") ? 4 : 5;
      boolean isFilter =
          key == null ? arguments.size() == filterPosition : key.equalsIgnoreCase("filter");
      if (isFilter && value.eval(null) instanceof UTF8String condition) {
        // The engine reads a literal as a condition, and never a parameter.
        sql = Sql.literal(condition.toString());
      } else if (key == null ? arguments.isEmpty() : key.equalsIgnoreCase("table")) {
        String text = String.valueOf(value.eval(null));
        table =
            ResolvedName.of(spark, ResolvedName.parts(spark, text))
                .orElseThrow(
                    () ->
                        new InvalidInputException(
                            "table '" + text + "' is not in a Fragmenta catalog"));
        sql = Sql.value(table.table().sql().text());
      }
      arguments.add(
          key == null ? sql : Sql.format("%s => %s", Sql.name(key.toLowerCase(Locale.ROOT)), sql));
    }
    if (table == null) {
      throw new InvalidInputException(name + " needs a table as its first argument");
    }
    Sql call = Sql.format(name + "(%s)", Sql.join(", ", arguments));
    Table found =
        new QueryTable(
            name, table.catalog().database(), call, "__paimon_search_score", HiddenColumn.ROW_ID);
    return DataSourceV2Relation.create(found, Option.empty(), Option.empty());
  }

  private Sql toSql(Object value, DataType type) {
    List<Sql> parts = new ArrayList<>();
    if (value instanceof InternalRow row && type instanceof StructType struct) {
      for (StructField field : struct.fields()) {
        parts.add(
            Sql.format(
                "%s, %s",
                Sql.literal(field.name()),
                toSql(row.get(parts.size(), field.dataType()), field.dataType())));
      }
      return Sql.format("named_struct(%s)", Sql.join(", ", parts));
    } else if (value instanceof ArrayData items && type instanceof ArrayType array) {
      Stream.of(items.toObjectArray(array.elementType()))
          .forEach(item -> parts.add(toSql(item, array.elementType())));
      Sql all = Sql.join(", ", parts);
      return array.elementType() instanceof NumericType
          ? Sql.value(all.values())
          : Sql.format("array(%s)", all);
    } else if (value instanceof MapData options && type instanceof MapType map) {
      // Paimon gives options as a map.
      Object[] names = options.keyArray().toObjectArray(map.keyType());
      Object[] values = options.valueArray().toObjectArray(map.valueType());
      return Sql.value(
          IntStream.range(0, names.length)
              .mapToObj(i -> names[i] + "=" + values[i])
              .collect(Collectors.joining(";")));
    }
    return Types.toParameter(value, type)
        .orElseThrow(
            () ->
                new UnsupportedException(
                    "an argument of " + name + " of type " + type.sql() + " is not supported"));
  }
}
