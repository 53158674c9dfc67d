package org.fragmenta.flink;

import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.flink.table.catalog.CatalogBaseTable;
import org.apache.flink.table.catalog.CatalogDatabase;
import org.apache.flink.table.catalog.CatalogDatabaseImpl;
import org.apache.flink.table.catalog.CatalogPartitionSpec;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.ResolvedCatalogTable;
import org.apache.flink.table.catalog.TableChange;
import org.apache.flink.table.catalog.exceptions.DatabaseAlreadyExistException;
import org.apache.flink.table.catalog.exceptions.DatabaseNotEmptyException;
import org.apache.flink.table.catalog.exceptions.DatabaseNotExistException;
import org.apache.flink.table.catalog.exceptions.ProcedureNotExistException;
import org.apache.flink.table.catalog.exceptions.TableAlreadyExistException;
import org.apache.flink.table.catalog.exceptions.TableNotExistException;
import org.apache.flink.table.factories.Factory;
import org.apache.flink.table.procedures.Procedure;
import org.fragmenta.AlreadyExistsException;
import org.fragmenta.AsOf;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.Location;
import org.fragmenta.Sql;
import org.fragmenta.TableName;

/** A Fragmenta database as a catalog of Flink. Flink's databases are its namespaces. */
final class FragmentaCatalog extends TablesOnlyCatalog {
  private final Location location;
  private Database database;

  FragmentaCatalog(String name, String defaultDatabase, Location location) {
    super(name, defaultDatabase);
    this.location = location;
  }

  @Override
  public void open() {
    database = location.connect();
  }

  @Override
  public void close() {
    if (database != null) {
      database.close();
    }
  }

  @Override
  public Optional<Factory> getFactory() {
    return Optional.of(new TableFactory(database));
  }

  static TableName name(ObjectPath table) {
    return new TableName(table.getDatabaseName(), table.getObjectName());
  }

  @Override
  public List<String> listDatabases() {
    return database.namespaces();
  }

  @Override
  public boolean databaseExists(String name) {
    return listDatabases().stream().anyMatch(name::equalsIgnoreCase);
  }

  @Override
  public CatalogDatabase getDatabase(String name) throws DatabaseNotExistException {
    if (!databaseExists(name)) {
      throw new DatabaseNotExistException(getName(), name);
    }
    return new CatalogDatabaseImpl(Map.of(), null);
  }

  @Override
  public void createDatabase(String name, CatalogDatabase created, boolean ifAbsent)
      throws DatabaseAlreadyExistException {
    if (!created.getProperties().isEmpty() || created.getComment() != null) {
      throw unsupported("a database with properties or a comment");
    }
    try {
      database.execute(
          Sql.format(
              ifAbsent ? "CREATE NAMESPACE IF NOT EXISTS %s" : "CREATE NAMESPACE %s",
              Sql.name(name)));
    } catch (AlreadyExistsException taken) {
      throw new DatabaseAlreadyExistException(getName(), name, taken);
    }
  }

  @Override
  public void dropDatabase(String name, boolean ifExists, boolean cascade)
      throws DatabaseNotExistException, DatabaseNotEmptyException {
    if (ifExists && !databaseExists(name)) {
      return;
    }
    if (!listTables(name).isEmpty() && !cascade) {
      throw new DatabaseNotEmptyException(getName(), name);
    }
    database.execute(
        Sql.format(cascade ? "DROP NAMESPACE %s CASCADE" : "DROP NAMESPACE %s", Sql.name(name)));
  }

  @Override
  public List<String> listTables(String namespace) throws DatabaseNotExistException {
    return Stream.concat(listViews(namespace).stream(), database.tableNames(namespace).stream())
        .toList();
  }

  @Override
  public List<String> listViews(String namespace) throws DatabaseNotExistException {
    getDatabase(namespace);
    return database.viewNames(namespace);
  }

  @Override
  public boolean tableExists(ObjectPath table) {
    return Relation.find(database, name(table), null).isPresent();
  }

  @Override
  public CatalogBaseTable getTable(ObjectPath table) throws TableNotExistException {
    return existing(table, null).describe().build();
  }

  @Override
  public CatalogBaseTable getTable(ObjectPath table, long millis) throws TableNotExistException {
    return existing(table, TableFactory.atMillis(millis)).describe().snapshot(millis).build();
  }

  private Relation existing(ObjectPath table, AsOf asOf) throws TableNotExistException {
    return Relation.find(database, name(table), asOf)
        .orElseThrow(() -> new TableNotExistException(getName(), table));
  }

  @Override
  public void createTable(ObjectPath path, CatalogBaseTable created, boolean ifAbsent)
      throws TableAlreadyExistException {
    if (!(created instanceof ResolvedCatalogTable table)) {
      throw unsupported("a view that is not temporary");
    }
    try {
      Definitions.create(database, name(path), table);
    } catch (AlreadyExistsException taken) {
      if (!ifAbsent) {
        throw new TableAlreadyExistException(getName(), path, taken);
      }
    }
  }

  @Override
  public void alterTable(ObjectPath path, CatalogBaseTable table, boolean ifExists) {
    throw unsupported("altering a table without a list of its changes");
  }

  @Override
  public void alterTable(
      ObjectPath path, CatalogBaseTable table, List<TableChange> changes, boolean ifExists)
      throws TableNotExistException {
    if (checkExists(path, ifExists)) {
      database.alterTable(name(path), changes.stream().flatMap(Definitions::translate).toList());
    }
  }

  @Override
  public void dropTable(ObjectPath path, boolean ifExists) throws TableNotExistException {
    if (checkExists(path, ifExists)) {
      database.execute(Sql.format("DROP TABLE %s", name(path).sql()));
    }
  }

  @Override
  public void renameTable(ObjectPath path, String newName, boolean ifExists)
      throws TableNotExistException, TableAlreadyExistException {
    ObjectPath target = new ObjectPath(path.getDatabaseName(), newName);
    try {
      if (checkExists(path, ifExists)) {
        database.execute(
            Sql.format("ALTER TABLE %s RENAME TO %s", name(path).sql(), name(target).sql()));
      }
    } catch (AlreadyExistsException taken) {
      throw new TableAlreadyExistException(getName(), target, taken);
    }
  }

  /** Returns whether the table exists. A missing table is an error, unless {@code mayBeMissing}. */
  private boolean checkExists(ObjectPath path, boolean mayBeMissing) throws TableNotExistException {
    boolean exists = tableExists(path);
    if (!exists && !mayBeMissing) {
      throw new TableNotExistException(getName(), path);
    }
    return exists;
  }

  @Override
  public List<CatalogPartitionSpec> listPartitions(ObjectPath table) {
    return listPartitions(table, new CatalogPartitionSpec(Map.of()));
  }

  @Override
  public List<CatalogPartitionSpec> listPartitions(ObjectPath table, CatalogPartitionSpec within) {
    try (Dataset dataset = database.dataset(name(table), null)) {
      return dataset.getFragments().stream()
          .map(fragment -> fragment.metadata().getPartition())
          .filter(
              values ->
                  !values.isEmpty()
                      && values.entrySet().containsAll(within.getPartitionSpec().entrySet()))
          .distinct()
          .map(CatalogPartitionSpec::new)
          .toList();
    }
  }

  @Override
  public List<String> listProcedures(String namespace) {
    return List.copyOf(Procedures.in(namespace, getName(), database).keySet());
  }

  @Override
  public Procedure getProcedure(ObjectPath path) throws ProcedureNotExistException {
    Procedure found =
        Procedures.in(path.getDatabaseName(), getName(), database)
            .get(path.getObjectName().toLowerCase(Locale.ROOT));
    return Optional.ofNullable(found)
        .orElseThrow(() -> new ProcedureNotExistException(getName(), path));
  }
}
