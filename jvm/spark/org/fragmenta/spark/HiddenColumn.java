package org.fragmenta.spark;

import java.util.List;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/** A column that {@code *} leaves out. */
record HiddenColumn(String name, DataType dataType, boolean isNullable) implements MetadataColumn {
  static final String ROW_ID = "_rowid";

  /** The hidden columns of every table. */
  static final List<HiddenColumn> OF_ROWS =
      List.of(
          new HiddenColumn(ROW_ID, DataTypes.LongType, false),
          new HiddenColumn("_rowaddr", DataTypes.LongType, false),
          new HiddenColumn("_fragid", DataTypes.IntegerType, false));

  static HiddenColumn of(StructField field) {
    return new HiddenColumn(field.name(), field.dataType(), field.nullable());
  }
}
