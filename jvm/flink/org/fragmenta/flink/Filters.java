package org.fragmenta.flink;

import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.flink.table.expressions.CallExpression;
import org.apache.flink.table.expressions.FieldReferenceExpression;
import org.apache.flink.table.expressions.ResolvedExpression;
import org.apache.flink.table.expressions.ValueLiteralExpression;
import org.apache.flink.table.functions.BuiltInFunctionDefinitions;
import org.apache.flink.table.functions.FunctionDefinition;
import org.fragmenta.Sql;

/** Translates Flink's conditions into SQL that passes exactly the same rows. */
final class Filters {
  private static final Map<FunctionDefinition, String> COMPARISONS =
      Map.of(
          BuiltInFunctionDefinitions.EQUALS, "=",
          BuiltInFunctionDefinitions.NOT_EQUALS, "<>",
          BuiltInFunctionDefinitions.LESS_THAN, "<",
          BuiltInFunctionDefinitions.LESS_THAN_OR_EQUAL, "<=",
          BuiltInFunctionDefinitions.GREATER_THAN, ">",
          BuiltInFunctionDefinitions.GREATER_THAN_OR_EQUAL, ">=");

  private Filters() {}

  static Optional<Sql> translate(ResolvedExpression condition) {
    if (!(condition instanceof CallExpression call)) {
      return Optional.empty();
    }
    FunctionDefinition function = call.getFunctionDefinition();
    List<ResolvedExpression> parts = call.getResolvedChildren();
    if (function == BuiltInFunctionDefinitions.AND || function == BuiltInFunctionDefinitions.OR) {
      List<Sql> translated = parts.stream().flatMap(part -> translate(part).stream()).toList();
      Sql joined =
          Sql.format(
              "(%s)",
              Sql.join(function == BuiltInFunctionDefinitions.AND ? " AND " : " OR ", translated));
      return Optional.of(joined).filter(any -> translated.size() == parts.size());
    } else if (function == BuiltInFunctionDefinitions.IS_NULL
        || function == BuiltInFunctionDefinitions.IS_NOT_NULL) {
      String test =
          function == BuiltInFunctionDefinitions.IS_NULL ? "(%s IS NULL)" : "(%s IS NOT NULL)";
      return operand(parts.get(0)).map(column -> Sql.format(test, column));
    } else if (COMPARISONS.containsKey(function)
        && javaClass(parts.get(0)) == javaClass(parts.get(1))) {
      String comparison = "(%s " + COMPARISONS.get(function) + " %s)";
      return operand(parts.get(0))
          .flatMap(left -> operand(parts.get(1)).map(right -> Sql.format(comparison, left, right)));
    }
    return Optional.empty();
  }

  private static Optional<Sql> operand(ResolvedExpression part) {
    Class<?> type = javaClass(part);
    if (type != null && part instanceof FieldReferenceExpression column) {
      return Optional.of(Sql.name(column.getName()));
    }
    return type != null && part instanceof ValueLiteralExpression literal
        ? literal.getValueAs(type).map(Sql::value)
        : Optional.empty();
  }

  /**
   * Returns the class of an operand's values, or null if Flink compares them by other rules, as it
   * does NaN.
   */
  private static Class<?> javaClass(ResolvedExpression part) {
    return switch (part.getOutputDataType().getLogicalType().getTypeRoot()) {
      case BOOLEAN -> Boolean.class;
      case TINYINT, SMALLINT, INTEGER, BIGINT, DECIMAL -> Number.class;
      case CHAR, VARCHAR -> String.class;
      case DATE -> LocalDate.class;
      case TIMESTAMP_WITHOUT_TIME_ZONE -> LocalDateTime.class;
      case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> Instant.class;
      default -> null;
    };
  }
}
