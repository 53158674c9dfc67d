package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Optional;

/**
 * One of Fragmenta's statements on a table, split at the table's name. A host such as Spark
 * resolves that name by its own catalogs, and then runs the statement.
 *
 * @param before the text before the name
 * @param table the parts of the name, without quotes
 * @param after the text after the name
 * @param source the relation that the statement reads, which only the host can resolve, or null
 */
public record HostedStatement(
    String before, List<String> table, String after, ColumnSource source) {
  /**
   * The parts of {@code ADD COLUMNS … FROM} or {@code UPDATE COLUMNS … FROM}.
   *
   * @param areNew whether the columns are added
   * @param columns the columns' names
   * @param relation the text after {@code FROM}
   */
  public record ColumnSource(boolean areNew, List<String> columns, String relation) {}

  /** Splits {@code text}, if it starts as one of Fragmenta's statements on a table does. */
  public static Optional<HostedStatement> split(String text) {
    JsonNode parts = Call.ask("split_statement", text);
    return parts.isNull() ? Optional.empty() : Optional.of(Json.as(parts, HostedStatement.class));
  }

  /** Returns the statement for the table {@code name}. */
  public String on(TableName name) {
    return before + name.sql().text() + after;
  }
}
