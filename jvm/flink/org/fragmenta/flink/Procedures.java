package org.fragmenta.flink;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.ProcedureHint;
import org.apache.flink.table.procedure.ProcedureContext;
import org.apache.flink.table.procedures.Procedure;
import org.apache.flink.types.Row;
import org.fragmenta.Database;
import org.fragmenta.InvalidInputException;
import org.fragmenta.Sql;

/**
 * The procedures in {@code sys}. The engine runs each as a statement, with its tasks in a Flink
 * job. Flink calls them by reflection.
 */
public final class Procedures {
  private Procedures() {}

  static Map<String, Procedure> in(String namespace, String catalog, Database database) {
    Runner runner = new Runner(catalog, database);
    Map<String, Procedure> all =
        Map.of(
            "create_global_index",
            new CreateIndex(runner),
            "drop_global_index",
            new DropIndex(runner),
            "run_sql",
            new AnySql(runner));
    return namespace.equalsIgnoreCase("sys") ? new TreeMap<>(all) : Map.of();
  }

  private record Runner(String catalog, Database database) {
    List<Map<String, Object>> run(ProcedureContext context, Sql statement) {
      try (Database session = database.fork()) {
        session.setExecutor(new FlinkTasks(context.getExecutionEnvironment(), session.location()));
        return session.execute(statement);
      }
    }

    /** Calls a procedure on an index. {@code last} is its fifth argument, with its name. */
    Row[] call(
        ProcedureContext context,
        String procedure,
        String table,
        String column,
        String type,
        String partitions,
        Sql last) {
      // Flink does not tell a procedure the current database, so a bare name could mean the wrong
      // table.
      if (table == null || !table.contains(".")) {
        throw new InvalidInputException(
            "give the table with its database, as in 'db." + table + "'");
      }
      boolean hasCatalog =
          table.startsWith(catalog + ".") && table.indexOf('.', catalog.length() + 1) > 0;
      Stream<Sql> arguments =
          Stream.of(
              Sql.of("table => ?", hasCatalog ? table.substring(catalog.length() + 1) : table),
              Sql.of("index_column => ?", column),
              Sql.of("index_type => ?", type),
              Sql.of("partitions => ?", partitions),
              last);
      Sql given =
          Sql.join(", ", arguments.filter(argument -> argument.values().get(0) != null).toList());
      List<Map<String, Object>> rows =
          run(context, Sql.format("CALL sys." + procedure + "(%s)", given));
      return rows.stream().map(row -> Row.of(row.values().toArray())).toArray(Row[]::new);
    }
  }

  /** {@code sys.create_global_index} */
  public static final class CreateIndex implements Procedure {
    private final Runner runner;

    private CreateIndex(Runner runner) {
      this.runner = runner;
    }

    /** Builds what an index lacks. */
    @ProcedureHint(
        arguments = {
          @ArgumentHint(name = "table", type = @DataTypeHint("STRING")),
          @ArgumentHint(name = "index_column", type = @DataTypeHint("STRING")),
          @ArgumentHint(name = "index_type", type = @DataTypeHint("STRING")),
          @ArgumentHint(name = "partitions", type = @DataTypeHint("STRING"), isOptional = true),
          @ArgumentHint(name = "options", type = @DataTypeHint("STRING"), isOptional = true)
        },
        output = @DataTypeHint("ROW<`result` BOOLEAN>"))
    public Row[] call(
        ProcedureContext context,
        String table,
        String column,
        String type,
        String partitions,
        String options) {
      return runner.call(
          context,
          "create_global_index",
          table,
          column,
          type,
          partitions,
          Sql.of("options => ?", options));
    }
  }

  /** {@code sys.drop_global_index} */
  public static final class DropIndex implements Procedure {
    private final Runner runner;

    private DropIndex(Runner runner) {
      this.runner = runner;
    }

    /** Drops an index, or its part in some partitions. */
    @ProcedureHint(
        arguments = {
          @ArgumentHint(name = "table", type = @DataTypeHint("STRING")),
          @ArgumentHint(name = "index_column", type = @DataTypeHint("STRING")),
          @ArgumentHint(name = "index_type", type = @DataTypeHint("STRING")),
          @ArgumentHint(name = "partitions", type = @DataTypeHint("STRING"), isOptional = true),
          @ArgumentHint(name = "dry_run", type = @DataTypeHint("BOOLEAN"), isOptional = true)
        },
        output = @DataTypeHint("ROW<`result` BOOLEAN, dropped_file_count BIGINT>"))
    public Row[] call(
        ProcedureContext context,
        String table,
        String column,
        String type,
        String partitions,
        Boolean dryRun) {
      return runner.call(
          context,
          "drop_global_index",
          table,
          column,
          type,
          partitions,
          Sql.of("dry_run => ?", dryRun));
    }
  }

  /** {@code sys.run_sql} */
  public static final class AnySql implements Procedure {
    private final Runner runner;

    private AnySql(Runner runner) {
      this.runner = runner;
    }

    /** Runs any of Fragmenta's statements, and returns each row as text. */
    @ProcedureHint(arguments = @ArgumentHint(name = "statement", type = @DataTypeHint("STRING")))
    public String[] call(ProcedureContext context, String statement) {
      return runner.run(context, Sql.of(statement)).stream()
          .map(Map::toString)
          .toArray(String[]::new);
    }
  }
}
