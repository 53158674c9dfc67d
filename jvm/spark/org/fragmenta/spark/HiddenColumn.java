package org.fragmenta.spark;

import java.util.List;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/** A column that {@code *} leaves out. */
record HiddenColumn(String name, DataType dataType, boolean isNullable) implements MetadataColumn {
  static final String ROW_ID = "_rowid";

  /** The row id, for a write that needs it although the statement may not name {@code _rowid}. */
  static final HiddenColumn INTERNAL_ROW_ID =
      new HiddenColumn("__fragmenta_row_id", DataTypes.LongType, false);

  /** The hidden columns of every table. */
  static final List<HiddenColumn> OF_ROWS =
      List.of(
          new HiddenColumn(ROW_ID, DataTypes.LongType, false),
          new HiddenColumn("_rowaddr", DataTypes.LongType, false),
          new HiddenColumn("_fragid", DataTypes.IntegerType, false));

  /** Returns the engine's name for any column that Spark asks a scan for. */
  static String engineName(String column) {
    return column.equals(INTERNAL_ROW_ID.name) ? ROW_ID : column;
  }

  static HiddenColumn of(StructField field) {
    return new HiddenColumn(field.name(), field.dataType(), field.nullable());
  }
}
