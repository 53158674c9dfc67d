import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.util.Arrays;

/** Prints what a program sees through JDBC. Its arguments are a URL, a user and a password. */
final class JdbcClient {
  private JdbcClient() {}

  public static void main(String[] arguments) throws SQLException {
    try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
      write(connection);
      read(connection);
      describe(connection.getMetaData());
    }
  }

  private static void write(Connection connection) throws SQLException {
    connection.setAutoCommit(false);
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?)")) {
      for (int id = 10; id < 20; id++) {
        insert.setLong(1, id);
        insert.setString(2, "item " + id);
        insert.setBigDecimal(3, BigDecimal.valueOf(id * 101, 2));
        insert.setObject(4, LocalDate.of(2024, 2, id));
        insert.setObject(5, OffsetDateTime.parse("2024-03-04T05:06:07.123+02:00"));
        insert.setArray(6, connection.createArrayOf("text", new String[] {"x", null}));
        insert.setDouble(7, id / 4.0);
        insert.addBatch();
      }
      System.out.println(Arrays.toString(insert.executeBatch()));
      connection.commit();
      try {
        insert.executeUpdate();
      } catch (SQLException duplicate) {
        System.out.println(duplicate.getSQLState());
      }
      connection.rollback();
    }
  }

  private static void read(Connection connection) throws SQLException {
    // From the fifth run, the driver names the statement and asks for binary values.
    try (PreparedStatement query = connection.prepareStatement("SELECT * FROM items WHERE id = ?")) {
      for (int id = 10; id < 18; id++) {
        query.setInt(1, id);
        print(query.executeQuery(), "id", "name", "price", "made", "seen", "tags", "weight");
      }
      ResultSetMetaData columns = query.getMetaData();
      for (int column = 1; column <= columns.getColumnCount(); column++) {
        System.out.println(columns.getColumnLabel(column) + " " + columns.getColumnType(column));
      }
    }
    try (Statement statement = connection.createStatement()) {
      statement.setFetchSize(3);
      print(statement.executeQuery("SELECT id FROM items ORDER BY id"), "id");
    }
    // The driver looks this type up in the catalog.
    try (Statement statement = connection.createStatement()) {
      print(statement.executeQuery("SELECT INTERVAL '1 day 2 hours' AS span"), "span");
    }
    connection.commit();
    System.out.println(connection.isValid(5) + " " + connection.getSchema());
  }

  private static void describe(DatabaseMetaData catalog) throws SQLException {
    print(catalog.getSchemas(null, "db"), "TABLE_SCHEM");
    print(catalog.getTables(null, "db", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
    print(catalog.getColumns(null, "db", "items", "%"), "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE");
    print(catalog.getPrimaryKeys(null, "db", "Odd name"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
    print(catalog.getIndexInfo(null, "db", "items", false, true), "INDEX_NAME", "COLUMN_NAME", "NON_UNIQUE");
    print(catalog.getImportedKeys(null, "db", "items"), "FK_NAME");
  }

  private static void print(ResultSet rows, String... columns) throws SQLException {
    try (rows) {
      while (rows.next()) {
        for (String column : columns) {
          System.out.print(rows.getObject(column) + "|");
        }
        System.out.println();
      }
    }
  }
}
