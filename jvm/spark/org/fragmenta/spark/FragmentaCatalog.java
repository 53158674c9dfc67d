package org.fragmenta.spark;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.analysis.NamespaceAlreadyExistsException;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.NonEmptyNamespaceException;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.ProcedureCatalog;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.StagingTableCatalog;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.catalog.TableInfo;
import org.apache.spark.sql.connector.catalog.TableWritePrivilege;
import org.apache.spark.sql.connector.catalog.procedures.UnboundProcedure;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.fragmenta.AlreadyExistsException;
import org.fragmenta.AsOf;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.Location;
import org.fragmenta.NotFoundException;
import org.fragmenta.Sql;
import org.fragmenta.TableName;
import org.fragmenta.UnsupportedException;

/**
 * A Fragmenta database as a catalog of Spark. Set {@code spark.sql.catalog.NAME} to this class, and
 * {@code spark.sql.catalog.NAME.path} to the database. {@link Location#of(Map)} lists the other
 * options.
 */
public final class FragmentaCatalog
    implements StagingTableCatalog, SupportsNamespaces, ProcedureCatalog {
  private String name;
  private Database database;

  /** Spark calls this, and then {@link #initialize}. */
  public FragmentaCatalog() {}

  @Override
  public void initialize(String catalog, CaseInsensitiveStringMap options) {
    if (catalog.equalsIgnoreCase("spark_catalog")) {
      throw new UnsupportedException(
          "replacing spark_catalog is not supported; give the catalog another name, and set spark.sql.defaultCatalog to it");
    }
    name = catalog;
    // Spark sends a catalog's options to every executor anyway, as part of its configuration.
    database = Location.of(options).sendingCredentials().connect();
  }

  @Override
  public String name() {
    return name;
  }

  Database database() {
    return database;
  }

  @Override
  public String[] defaultNamespace() {
    return new String[] {TableName.DEFAULT_NAMESPACE};
  }

  private static String namespace(String[] parts) {
    if (parts.length > 1) {
      throw new UnsupportedException(
          "a namespace within another, as in " + String.join(".", parts) + ", is not supported");
    }
    return parts.length == 0 ? TableName.DEFAULT_NAMESPACE : parts[0];
  }

  static TableName tableName(Identifier table) {
    return new TableName(namespace(table.namespace()), table.name());
  }

  @Override
  public Identifier[] listTables(String[] namespace) throws NoSuchNamespaceException {
    loadNamespaceMetadata(namespace);
    Stream<String> all =
        Stream.of(
                database.tableNames(namespace(namespace)), database.viewNames(namespace(namespace)))
            .flatMap(List::stream);
    return all.map(table -> Identifier.of(namespace, table)).toArray(Identifier[]::new);
  }

  @Override
  public Table loadTable(Identifier table) throws NoSuchTableException {
    Dataset dataset = find(table);
    if (dataset != null) {
      return new FragmentaTable(dataset, Set.of());
    }
    try {
      if (table.name().contains("$") || isView(table)) {
        return new QueryTable(tableName(table).toString(), database, tableName(table).sql());
      }
    } catch (NotFoundException missing) {
      // There is no such system table.
    }
    throw new NoSuchTableException(table);
  }

  private boolean isView(Identifier table) {
    return table.namespace().length < 2
        && database.viewNames(namespace(table.namespace())).stream()
            .anyMatch(table.name()::equalsIgnoreCase);
  }

  @Override
  public Table loadTable(Identifier table, Set<TableWritePrivilege> privileges)
      throws NoSuchTableException {
    Dataset dataset = find(table);
    return dataset == null ? loadTable(table) : new FragmentaTable(dataset, privileges);
  }

  @Override
  public Table loadTable(Identifier table, String version) throws NoSuchTableException {
    return loadVersion(table, AsOf.parse(version));
  }

  @Override
  public Table loadTable(Identifier table, long micros) throws NoSuchTableException {
    return loadVersion(table, AsOf.time(Instant.EPOCH.plus(micros, ChronoUnit.MICROS)));
  }

  private Table loadVersion(Identifier table, AsOf asOf) throws NoSuchTableException {
    existing(table).close();
    return new FragmentaTable(database.dataset(tableName(table), asOf), Set.of());
  }

  /** Returns the latest version of a table, or null if there is no such table. */
  private Dataset find(Identifier table) {
    return table.namespace().length > 1
        ? null
        : database.findDataset(tableName(table)).orElse(null);
  }

  private Dataset existing(Identifier table) throws NoSuchTableException {
    return Optional.ofNullable(find(table)).orElseThrow(() -> new NoSuchTableException(table));
  }

  @Override
  public Table createTable(Identifier table, TableInfo info) throws TableAlreadyExistsException {
    try {
      new NewTable(database, tableName(table), info, null).createEmpty();
    } catch (AlreadyExistsException taken) {
      throw new TableAlreadyExistsException(table);
    }
    return new FragmentaTable(
        database.dataset(tableName(table), null), Set.of(TableWritePrivilege.INSERT));
  }

  @Override
  public Table createTableLike(Identifier table, TableInfo info, Table source)
      throws TableAlreadyExistsException {
    return createTable(table, info);
  }

  @Override
  public StagedTable stageCreate(Identifier table, TableInfo info)
      throws TableAlreadyExistsException {
    if (tableExists(table)) {
      throw new TableAlreadyExistsException(table);
    }
    return new NewTable(database, tableName(table), info, null);
  }

  @Override
  public StagedTable stageReplace(Identifier table, TableInfo info) throws NoSuchTableException {
    return new NewTable(database, tableName(table), info, existing(table));
  }

  @Override
  public StagedTable stageCreateOrReplace(Identifier table, TableInfo info) {
    return new NewTable(database, tableName(table), info, find(table));
  }

  @Override
  public Table alterTable(Identifier table, TableChange... changes) throws NoSuchTableException {
    existing(table).close();
    database.alterTable(
        tableName(table),
        Stream.of(changes).flatMap(change -> Alterations.of(change).stream()).toList());
    return loadTable(table);
  }

  @Override
  public boolean dropTable(Identifier table) {
    return drop(table, "DROP TABLE %s");
  }

  @Override
  public boolean purgeTable(Identifier table) {
    return drop(table, "DROP TABLE %s PURGE");
  }

  private boolean drop(Identifier table, String statement) {
    try {
      database.execute(Sql.format(statement, tableName(table).sql()));
      return true;
    } catch (NotFoundException missing) {
      return false;
    }
  }

  @Override
  public void renameTable(Identifier from, Identifier to)
      throws NoSuchTableException, TableAlreadyExistsException {
    existing(from).close();
    // Spark passes the new name as it was written, so it may lack a namespace or start with the
    // catalog.
    List<String> parts = new ArrayList<>(List.of(to.namespace()));
    if (parts.size() == 2 && parts.get(0).equalsIgnoreCase(name)) {
      parts.remove(0);
    }
    Identifier target =
        Identifier.of(parts.isEmpty() ? from.namespace() : parts.toArray(String[]::new), to.name());
    try {
      database.execute(
          Sql.format(
              "ALTER TABLE %s RENAME TO %s", tableName(from).sql(), tableName(target).sql()));
    } catch (AlreadyExistsException taken) {
      throw new TableAlreadyExistsException(target);
    }
  }

  @Override
  public String[][] listNamespaces() {
    return database.namespaces().stream()
        .map(namespace -> new String[] {namespace})
        .toArray(String[][]::new);
  }

  @Override
  public String[][] listNamespaces(String[] parent) throws NoSuchNamespaceException {
    loadNamespaceMetadata(parent);
    return parent.length == 0 ? listNamespaces() : new String[0][];
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace)
      throws NoSuchNamespaceException {
    if (namespace.length > 1
        || database.namespaces().stream().noneMatch(namespace(namespace)::equalsIgnoreCase)) {
      throw new NoSuchNamespaceException(namespace);
    }
    return Map.of();
  }

  @Override
  public void createNamespace(String[] namespace, Map<String, String> metadata)
      throws NamespaceAlreadyExistsException {
    for (String property : metadata.keySet()) {
      if (!property.equals(SupportsNamespaces.PROP_OWNER)) {
        throw new UnsupportedException(
            "a namespace with the property '" + property + "' is not supported");
      }
    }
    try {
      database.execute(Sql.format("CREATE NAMESPACE %s", Sql.name(namespace(namespace))));
    } catch (AlreadyExistsException taken) {
      throw new NamespaceAlreadyExistsException(namespace);
    }
  }

  @Override
  public void alterNamespace(String[] namespace, NamespaceChange... changes) {
    throw new UnsupportedException("a namespace with properties is not supported");
  }

  @Override
  public boolean dropNamespace(String[] namespace, boolean cascade)
      throws NoSuchNamespaceException, NonEmptyNamespaceException {
    if (!cascade && listTables(namespace).length > 0) {
      throw new NonEmptyNamespaceException(namespace);
    }
    try {
      database.execute(
          Sql.format(
              cascade ? "DROP NAMESPACE %s CASCADE" : "DROP NAMESPACE %s",
              Sql.name(namespace(namespace))));
      return true;
    } catch (NotFoundException missing) {
      return false;
    }
  }

  @Override
  public UnboundProcedure loadProcedure(Identifier procedure) {
    return SystemProcedure.find(this, procedure);
  }

  @Override
  public Identifier[] listProcedures(String[] namespace) {
    return SystemProcedure.list(namespace);
  }
}
