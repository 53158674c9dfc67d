package org.fragmenta;

import java.util.List;
import java.util.function.BiConsumer;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;

/** A change of a table's columns or properties, for {@link Database#alterTable}. */
public final class SchemaChange {
  private final BiConsumer<Database, TableName> action;

  private SchemaChange(BiConsumer<Database, TableName> action) {
    this.action = action;
  }

  private static SchemaChange inSql(String template, Sql... parts) {
    return new SchemaChange(
        (db, table) ->
            db.execute(Sql.format("ALTER TABLE %s %s", table.sql(), Sql.format(template, parts))));
  }

  private static SchemaChange withType(Field column, String[] parents) {
    return new SchemaChange(
        (db, table) ->
            Call.ask(
                "alter_column",
                Json.object("database", db.handle, "name", table, "parents", parents),
                new Schema(List.of(column))));
  }

  /** Sets a property. */
  public static SchemaChange setOption(String name, String value) {
    return inSql("SET TBLPROPERTIES (%s = %s)", Sql.literal(name), Sql.literal(value));
  }

  /** Unsets a property. */
  public static SchemaChange removeOption(String name) {
    return inSql("UNSET TBLPROPERTIES (%s)", Sql.literal(name));
  }

  /**
   * Adds a column that is NULL in every row. With {@code parents}, it adds a field to the struct at
   * that path.
   */
  public static SchemaChange addColumn(Field column, String... parents) {
    return withType(column, parents);
  }

  /** Drops a column. */
  public static SchemaChange dropColumn(String name, boolean ifExists) {
    return inSql(ifExists ? "DROP COLUMN IF EXISTS %s" : "DROP COLUMN %s", Sql.name(name));
  }

  /** Renames a column. */
  public static SchemaChange renameColumn(String name, String newName) {
    return inSql("RENAME COLUMN %s TO %s", Sql.name(name), Sql.name(newName));
  }

  /**
   * Gives the type of {@code column} to the table's column with that name, and converts its values.
   */
  public static SchemaChange updateColumnType(Field column) {
    return withType(column, null);
  }

  /** Makes a column text of at most {@code length} characters, or with null of any length. */
  public static SchemaChange updateColumnLength(String name, Integer length) {
    return inSql(
        "ALTER COLUMN %s TYPE " + (length == null ? "STRING" : "VARCHAR(" + length + ")"),
        Sql.name(name));
  }

  /** Allows or forbids NULL in a column. */
  public static SchemaChange updateColumnNullability(String name, boolean isNullable) {
    return inSql(
        isNullable ? "ALTER COLUMN %s DROP NOT NULL" : "ALTER COLUMN %s SET NOT NULL",
        Sql.name(name));
  }

  void apply(Database database, TableName table) {
    action.accept(database, table);
  }
}
