package org.fragmenta;

import java.io.Serializable;

/**
 * The name of a table, which ignores case.
 *
 * @param namespace the table's namespace
 * @param table the name within that namespace
 */
public record TableName(String namespace, String table) implements Serializable {
  /** The namespace of a table that names none. */
  public static final String DEFAULT_NAMESPACE = "db";

  /** Parses {@code table} or {@code namespace.table}. */
  public static TableName parse(String name) {
    return Json.as(Call.ask("parse_name", name), TableName.class);
  }

  /** Returns the name as it is written in SQL. */
  public Sql sql() {
    return Sql.name(namespace, table);
  }

  @Override
  public String toString() {
    return namespace + "." + table;
  }
}
