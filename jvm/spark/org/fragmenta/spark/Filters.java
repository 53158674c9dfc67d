package org.fragmenta.spark;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.FloatingPointPrecision;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Literal;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StringType;
import org.fragmenta.Dataset;
import org.fragmenta.Sql;

/** Translates Spark's predicates into SQL that passes exactly the same rows. */
final class Filters {
  private static final Map<String, String> COMPARISONS =
      Map.of("=", "=", "<>", "<>", "!=", "<>", "<", "<", "<=", "<=", ">", ">", ">=", ">=");
  private static final Map<String, String> TEXT_TESTS =
      Map.of("STARTS_WITH", "starts_with", "ENDS_WITH", "ends_with", "CONTAINS", "contains");
  private static final Set<String> HIDDEN = Set.of("_rowid", "_rowaddr", "_fragid");

  /** The table's own columns, in their stored types. */
  private final List<Field> columns;

  private final Dataset dataset;

  Filters(Dataset dataset) {
    this.dataset = dataset;
    columns = dataset.getSchema().getFields();
  }

  /**
   * Returns the conjunction of {@code predicates}, if each can be translated and the engine takes
   * the result.
   */
  Optional<Sql> all(Predicate... predicates) {
    return predicates.length == 0
        ? Optional.of(Sql.of("true"))
        : joined("AND", predicates).filter(dataset::accepts);
  }

  /** Spark nests a long chain of one operator, which would pass the engine's limit on depth. */
  private static Stream<Expression> operands(String operator, Expression[] parts) {
    List<Expression> flat = new ArrayList<>();
    Deque<Expression> open = new ArrayDeque<>(List.of(parts));
    while (!open.isEmpty()) {
      Expression next = open.pop();
      if (next instanceof Predicate inner && inner.name().equals(operator)) {
        open.addAll(List.of(inner.children()));
      } else {
        flat.add(next);
      }
    }
    return flat.stream();
  }

  private Optional<Sql> joined(String operator, Expression[] parts) {
    List<Optional<Sql>> translated = operands(operator, parts).map(this::translate).toList();
    if (translated.contains(Optional.empty())) {
      return Optional.empty();
    }
    return Optional.of(
        Sql.format(
            "(%s)",
            Sql.join(" " + operator + " ", translated.stream().map(Optional::get).toList())));
  }

  private Optional<Sql> translate(Expression expression) {
    if (!(expression instanceof Predicate predicate)) {
      return column(expression);
    }
    String name = predicate.name();
    Expression[] parts = predicate.children();
    return switch (name) {
      case "ALWAYS_TRUE" -> Optional.of(Sql.of("true"));
      case "ALWAYS_FALSE" -> Optional.of(Sql.of("false"));
      case "AND", "OR" -> joined(name, parts);
      case "NOT" -> translate(parts[0]).map(inner -> Sql.format("(NOT %s)", inner));
      case "BOOLEAN_EXPRESSION" -> translate(parts[0]);
      case "IS_NULL" -> column(parts[0]).map(column -> Sql.format("(%s IS NULL)", column));
      case "IS_NOT_NULL" -> column(parts[0]).map(column -> Sql.format("(%s IS NOT NULL)", column));
      case "IN" -> membership(parts);
      case "<=>" -> nullSafeEquality(parts);
      default -> {
        if (TEXT_TESTS.containsKey(name)
            && parts[1] instanceof Literal<?> needle
            && needle.dataType() instanceof StringType) {
          yield withValue(TEXT_TESTS.get(name) + "(%s, %s)", parts);
        }
        yield COMPARISONS.containsKey(name)
            ? withValue("(%s " + COMPARISONS.get(name) + " %s)", parts)
            : Optional.empty();
      }
    };
  }

  /** Fills {@code template} with a column and a literal. Spark puts the column first. */
  private Optional<Sql> withValue(String template, Expression[] parts) {
    return column(parts[0])
        .flatMap(column -> value(parts[1]).map(value -> Sql.format(template, column, value)));
  }

  /** Spells {@code <=>} with tests that an index can answer. */
  private Optional<Sql> nullSafeEquality(Expression[] parts) {
    if (parts[1] instanceof Literal<?> literal && literal.value() == null) {
      return column(parts[0]).map(column -> Sql.format("(%s IS NULL)", column));
    }
    return withValue("%s = %s", parts)
        .map(equal -> Sql.format("(%s IS NOT NULL AND %s)", column(parts[0]).get(), equal));
  }

  private Optional<Sql> membership(Expression[] parts) {
    List<Object> values = new ArrayList<>();
    Stream.of(parts)
        .skip(1)
        .forEach(part -> value(part).ifPresent(value -> values.addAll(value.values())));
    return column(parts[0])
        .filter(any -> values.size() == parts.length - 1 && !values.isEmpty())
        .map(column -> Sql.format("(%s = ANY(%s))", column, Sql.value(values)));
  }

  private static Optional<Sql> value(Expression expression) {
    return expression instanceof Literal<?> literal
        ? Types.toParameter(literal.value(), literal.dataType())
        : Optional.empty();
  }

  /** Names a column, or a field of a struct, if it compares as its values in Spark do. */
  private Optional<Sql> column(Expression expression) {
    if (!(expression instanceof NamedReference reference)) {
      return Optional.empty();
    }
    String[] path = reference.fieldNames();
    List<Field> fields = columns;
    Field found = null;
    for (String part : path) {
      found = fields.stream().filter(field -> field.getName().equals(part)).findAny().orElse(null);
      if (found == null) {
        return Optional.of(Sql.name(path)).filter(any -> path.length == 1 && HIDDEN.contains(part));
      }
      fields = found.getChildren();
    }
    // A dot could also follow the table's name, so fields are named by subscripts.
    Sql name = Sql.name(path[0]);
    for (int i = 1; i < path.length; i++) {
      name = Sql.format("%s[%s]", name, Sql.literal(path[i]));
    }
    return comparesAlike(found.getType()) ? Optional.of(name) : Optional.empty();
  }

  private static boolean comparesAlike(ArrowType type) {
    return switch (type.getTypeID()) {
      case Bool, Int, Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView, Timestamp, Date ->
          true;
      case FloatingPoint ->
          ((ArrowType.FloatingPoint) type).getPrecision() != FloatingPointPrecision.HALF;
      case Decimal -> ((ArrowType.Decimal) type).getPrecision() <= DecimalType.MAX_PRECISION();
      default -> false;
    };
  }
}
