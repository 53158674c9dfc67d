package org.fragmenta.spark;

import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsDeleteV2;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsRowLevelOperations;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableWritePrivilege;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperationBuilder;
import org.apache.spark.sql.connector.write.RowLevelOperationInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.fragmenta.Dataset;

/** One version of a table, as Spark sees it. */
final class FragmentaTable
    implements SupportsRead,
        SupportsWrite,
        SupportsMetadataColumns,
        SupportsDeleteV2,
        SupportsRowLevelOperations {
  /** The options of a read that Spark has already used to choose the version. */
  private static final Set<String> VERSION_OPTIONS = Set.of("versionasof", "timestampasof");

  private final Dataset dataset;
  private final boolean isTarget;
  private final TableColumns columns;

  /** Whether the statement may assign to columns, in a session without {@link AssignmentCheck}. */
  private final boolean hasUncheckedAssignments;

  /** {@code writes} has the kinds of write that the statement makes to the table, if any. */
  FragmentaTable(Dataset dataset, Set<TableWritePrivilege> writes) {
    this.dataset = dataset;
    this.isTarget = !writes.isEmpty();
    this.columns = new TableColumns(dataset, isTarget);
    this.hasUncheckedAssignments =
        !Set.of(TableWritePrivilege.DELETE).containsAll(writes) && !AssignmentCheck.isInstalled();
  }

  @Override
  public String name() {
    return dataset.name().toString();
  }

  @Override
  public String id() {
    return dataset.reference().id();
  }

  /**
   * Spark reloads a table that has a version before it runs a query. A write's target must stay as
   * it was planned.
   */
  @Override
  public String version() {
    return isTarget ? null : Long.toString(dataset.version());
  }

  @Override
  public Column[] columns() {
    return columns.shown();
  }

  /**
   * Spark silently drops an assignment to a metadata column. If nothing checks for that, the
   * columns are left out, so that Spark refuses their names.
   */
  @Override
  public MetadataColumn[] metadataColumns() {
    return hasUncheckedAssignments
        ? new MetadataColumn[] {HiddenColumn.INTERNAL_ROW_ID}
        : columns.hidden();
  }

  @Override
  public Transform[] partitioning() {
    Stream<String> quoted =
        dataset.getPartitionColumns().stream().map(name -> '`' + name.replace("`", "``") + '`');
    return quoted.map(Expressions::identity).toArray(Transform[]::new);
  }

  @Override
  public Map<String, String> properties() {
    Map<String, String> properties = dataset.getProperties();
    properties.put(TableCatalog.PROP_PROVIDER, "fragmenta");
    return properties;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(
        TableCapability.BATCH_READ,
        TableCapability.BATCH_WRITE,
        TableCapability.TRUNCATE,
        TableCapability.OVERWRITE_BY_FILTER,
        TableCapability.OVERWRITE_DYNAMIC);
  }

  /** The options override the table's properties for this read. The engine refuses any other. */
  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    Map<String, String> overrides = new HashMap<>(options);
    overrides.keySet().removeAll(VERSION_OPTIONS);
    Dataset read =
        overrides.isEmpty() ? dataset : dataset.reference().withOverrides(overrides).open();
    return new TableScanBuilder(read, columns.shownSchema(), false);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new TableWriteBuilder(dataset, info);
  }

  @Override
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    String rowId =
        hasUncheckedAssignments ? HiddenColumn.INTERNAL_ROW_ID.name() : HiddenColumn.ROW_ID;
    return () -> new RowChanges(dataset, columns.shownSchema(), rowId, info.command());
  }

  @Override
  public boolean canDeleteWhere(Predicate[] predicates) {
    return new Filters(dataset).all(predicates).isPresent();
  }

  @Override
  public void deleteWhere(Predicate[] predicates) {
    dataset.delete(new Filters(dataset).all(predicates).orElseThrow());
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof FragmentaTable table
        && dataset.reference().equals(table.dataset.reference());
  }

  @Override
  public int hashCode() {
    return dataset.reference().hashCode();
  }
}
