package org.fragmenta.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.CatalogManager;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.procedures.BoundProcedure;
import org.apache.spark.sql.connector.catalog.procedures.ProcedureParameter;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.types.BooleanType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.fragmenta.Database;
import org.fragmenta.HostedStatement;
import org.fragmenta.InvalidInputException;
import org.fragmenta.NotFoundException;
import org.fragmenta.Sql;

/**
 * A procedure in the namespace {@code sys}. The engine runs it as a statement, with its tasks on
 * Spark's executors.
 *
 * <p>{@code sys.run_sql} runs any statement. The parser extension turns Fragmenta's own statements
 * into calls of it.
 */
record SystemProcedure(FragmentaCatalog catalog, String name)
    implements UnboundProcedure, BoundProcedure {
  static final String NAMESPACE = "sys";
  static final String SQL = "run_sql";
  static final String FILL_COLUMNS = "fill_columns";

  private static final Map<String, List<ProcedureParameter>> PARAMETERS =
      Map.of(
          SQL,
          List.of(required("statement")),
          FILL_COLUMNS,
          List.of(required("statement")),
          "create_global_index",
          indexParameters(optional("options", DataTypes.StringType)),
          "drop_global_index",
          indexParameters(optional("dry_run", DataTypes.BooleanType)));

  private static List<ProcedureParameter> indexParameters(ProcedureParameter last) {
    return List.of(
        required("table"),
        required("index_column"),
        required("index_type"),
        optional("partitions", DataTypes.StringType),
        last);
  }

  private static ProcedureParameter required(String name) {
    return ProcedureParameter.in(name, DataTypes.StringType).build();
  }

  private static ProcedureParameter optional(String name, DataType type) {
    return ProcedureParameter.in(name, type).defaultValue("NULL").build();
  }

  static Identifier[] list(String[] namespace) {
    Stream<String> names =
        PARAMETERS.keySet().stream()
            .filter(name -> isSystem(namespace) && !name.equals(FILL_COLUMNS));
    return names.sorted().map(name -> Identifier.of(namespace, name)).toArray(Identifier[]::new);
  }

  private static boolean isSystem(String[] namespace) {
    return namespace.length == 1 && namespace[0].equalsIgnoreCase(NAMESPACE);
  }

  static SystemProcedure find(FragmentaCatalog catalog, Identifier procedure) {
    String name = procedure.name().toLowerCase(Locale.ROOT);
    if (!isSystem(procedure.namespace()) || !PARAMETERS.containsKey(name)) {
      throw new NotFoundException(
          "there is no procedure "
              + procedure
              + "; there are "
              + List.of(list(new String[] {NAMESPACE})));
    }
    return new SystemProcedure(catalog, name);
  }

  @Override
  public String description() {
    return "Fragmenta's " + NAMESPACE + "." + name;
  }

  @Override
  public BoundProcedure bind(StructType arguments) {
    return this;
  }

  @Override
  public ProcedureParameter[] parameters() {
    return PARAMETERS.get(name).toArray(ProcedureParameter[]::new);
  }

  @Override
  public boolean isDeterministic() {
    return false;
  }

  @Override
  public Iterator<Scan> call(InternalRow arguments) {
    SparkSession spark = SparkSession.active();
    if (arguments.isNullAt(0)) {
      throw new InvalidInputException(
          description() + " needs its argument '" + parameters()[0].name() + "'");
    }
    if (name.equals(FILL_COLUMNS)) {
      FillColumns.run(spark, catalog, HostedStatement.split(arguments.getString(0)).orElseThrow());
      return Collections.emptyIterator();
    }
    try (Database database = catalog.database().fork()) {
      database.setExecutor(new SparkTasks(spark, database.location()));
      CatalogManager catalogs = spark.sessionState().catalogManager();
      if (catalogs.currentCatalog() == catalog && catalogs.currentNamespace().length == 1) {
        database.execute(Sql.format("USE NAMESPACE %s", Sql.name(catalogs.currentNamespace())));
      }
      Sql statement = name.equals(SQL) ? Sql.of(arguments.getString(0)) : asCall(arguments);
      Scan result = ArrowBatches.collect(database.sql(statement, true));
      return result.readSchema().isEmpty()
          ? Collections.emptyIterator()
          : List.of(result).iterator();
    }
  }

  private Sql asCall(InternalRow arguments) {
    List<Sql> given = new ArrayList<>();
    for (int i = 0; i < arguments.numFields(); i++) {
      if (!arguments.isNullAt(i)) {
        boolean isFlag = parameters()[i].dataType() instanceof BooleanType;
        Object value =
            isFlag
                ? arguments.getBoolean(i)
                : i == 0 ? withoutCatalog(arguments.getString(i)) : arguments.getString(i);
        given.add(Sql.of(parameters()[i].name() + " => ?", value));
      }
    }
    return Sql.format("CALL sys." + name + "(%s)", Sql.join(", ", given));
  }

  /** The engine does not know the name that Spark has for this catalog. */
  private String withoutCatalog(String table) {
    List<String> parts = ResolvedName.parts(SparkSession.active(), table);
    boolean hasCatalog = parts.size() == 3 && parts.get(0).equalsIgnoreCase(catalog.name());
    if (parts.size() > 2 && !hasCatalog) {
      throw new InvalidInputException(
          "table '" + table + "' is not in the procedure's catalog, " + catalog.name());
    }
    return Sql.name(parts.subList(hasCatalog ? 1 : 0, parts.size()).toArray(String[]::new)).text();
  }
}
