package org.fragmenta.flink;

import java.util.List;
import org.apache.flink.table.catalog.AbstractCatalog;
import org.apache.flink.table.catalog.CatalogDatabase;
import org.apache.flink.table.catalog.CatalogFunction;
import org.apache.flink.table.catalog.CatalogPartition;
import org.apache.flink.table.catalog.CatalogPartitionSpec;
import org.apache.flink.table.catalog.ObjectPath;
import org.apache.flink.table.catalog.exceptions.FunctionNotExistException;
import org.apache.flink.table.catalog.stats.CatalogColumnStatistics;
import org.apache.flink.table.catalog.stats.CatalogTableStatistics;
import org.apache.flink.table.expressions.Expression;
import org.fragmenta.UnsupportedException;

/**
 * The parts of Flink's catalog that Fragmenta does not store: functions, statistics, and partitions
 * as objects.
 */
abstract class TablesOnlyCatalog extends AbstractCatalog {
  TablesOnlyCatalog(String name, String defaultDatabase) {
    super(name, defaultDatabase);
  }

  static UnsupportedException unsupported(String what) {
    return new UnsupportedException(what + " is not supported in a Fragmenta catalog");
  }

  @Override
  public void alterDatabase(String name, CatalogDatabase database, boolean ifExists) {
    throw unsupported("ALTER DATABASE");
  }

  /** Flink catches this exception, and filters the whole list itself. */
  @Override
  public List<CatalogPartitionSpec> listPartitionsByFilter(
      ObjectPath table, List<Expression> filters) {
    throw new UnsupportedOperationException("partitions cannot be listed by a filter");
  }

  @Override
  public CatalogPartition getPartition(ObjectPath table, CatalogPartitionSpec partition) {
    throw unsupported("describing a partition");
  }

  @Override
  public boolean partitionExists(ObjectPath table, CatalogPartitionSpec partition) {
    throw unsupported("describing a partition");
  }

  @Override
  public void createPartition(
      ObjectPath table, CatalogPartitionSpec spec, CatalogPartition partition, boolean ifAbsent) {
    throw unsupported("ADD PARTITION");
  }

  @Override
  public void dropPartition(ObjectPath table, CatalogPartitionSpec partition, boolean ifExists) {
    throw unsupported("DROP PARTITION, other than through sys.run_sql,");
  }

  @Override
  public void alterPartition(
      ObjectPath table, CatalogPartitionSpec spec, CatalogPartition partition, boolean ifExists) {
    throw unsupported("altering a partition");
  }

  @Override
  public List<String> listFunctions(String database) {
    return List.of();
  }

  @Override
  public CatalogFunction getFunction(ObjectPath function) throws FunctionNotExistException {
    throw new FunctionNotExistException(getName(), function);
  }

  @Override
  public boolean functionExists(ObjectPath function) {
    return false;
  }

  @Override
  public void createFunction(ObjectPath name, CatalogFunction function, boolean ifAbsent) {
    throw unsupported("a function that is not temporary");
  }

  @Override
  public void alterFunction(ObjectPath name, CatalogFunction function, boolean ifExists)
      throws FunctionNotExistException {
    dropFunction(name, ifExists);
  }

  @Override
  public void dropFunction(ObjectPath function, boolean ifExists) throws FunctionNotExistException {
    if (!ifExists) {
      throw new FunctionNotExistException(getName(), function);
    }
  }

  @Override
  public CatalogColumnStatistics getTableColumnStatistics(ObjectPath table) {
    return CatalogColumnStatistics.UNKNOWN;
  }

  @Override
  public CatalogTableStatistics getPartitionStatistics(
      ObjectPath table, CatalogPartitionSpec partition) {
    return CatalogTableStatistics.UNKNOWN;
  }

  @Override
  public CatalogColumnStatistics getPartitionColumnStatistics(
      ObjectPath table, CatalogPartitionSpec partition) {
    return CatalogColumnStatistics.UNKNOWN;
  }

  @Override
  public CatalogTableStatistics getTableStatistics(ObjectPath table) {
    return CatalogTableStatistics.UNKNOWN;
  }

  @Override
  public void alterTableStatistics(
      ObjectPath table, CatalogTableStatistics statistics, boolean ifExists) {
    throw unsupported("ANALYZE TABLE");
  }

  @Override
  public void alterTableColumnStatistics(
      ObjectPath table, CatalogColumnStatistics statistics, boolean ifExists) {
    throw unsupported("ANALYZE TABLE");
  }

  @Override
  public void alterPartitionStatistics(
      ObjectPath table,
      CatalogPartitionSpec partition,
      CatalogTableStatistics statistics,
      boolean ifExists) {
    throw unsupported("ANALYZE TABLE");
  }

  @Override
  public void alterPartitionColumnStatistics(
      ObjectPath table,
      CatalogPartitionSpec partition,
      CatalogColumnStatistics statistics,
      boolean ifExists) {
    throw unsupported("ANALYZE TABLE");
  }
}
