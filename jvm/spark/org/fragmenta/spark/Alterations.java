package org.fragmenta.spark;

import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.VarcharType;
import org.fragmenta.SchemaChange;
import org.fragmenta.UnsupportedException;

/** Translates the changes of an {@code ALTER TABLE} that Spark has parsed. */
final class Alterations {
  private Alterations() {}

  static List<SchemaChange> of(TableChange change) {
    if (change instanceof TableChange.AddColumn add) {
      return add(add);
    } else if (change instanceof TableChange.SetProperty set) {
      return List.of(SchemaChange.setOption(set.property(), set.value()));
    } else if (change instanceof TableChange.RemoveProperty unset) {
      return List.of(SchemaChange.removeOption(unset.property()));
    } else if (change instanceof TableChange.DeleteColumn drop) {
      return List.of(SchemaChange.dropColumn(column(drop), drop.ifExists()));
    } else if (change instanceof TableChange.RenameColumn rename) {
      return List.of(SchemaChange.renameColumn(column(rename), rename.newName()));
    } else if (change instanceof TableChange.UpdateColumnNullability nulls) {
      return List.of(SchemaChange.updateColumnNullability(column(nulls), nulls.nullable()));
    } else if (change instanceof TableChange.UpdateColumnType update) {
      Field field =
          Types.toArrow(DataTypes.createStructField(column(update), update.newDataType(), true));
      Integer length = length(field.getName(), update.newDataType());
      boolean isText = update.newDataType() instanceof StringType;
      return List.of(
          isText
              ? SchemaChange.updateColumnLength(field.getName(), length)
              : SchemaChange.updateColumnType(field));
    }
    throw new UnsupportedException(
        "the change " + change.getClass().getSimpleName() + " is not supported");
  }

  private static List<SchemaChange> add(TableChange.AddColumn add) {
    if (add.position() != null) {
      throw new UnsupportedException(
          "FIRST or AFTER is not supported, because a new column always comes last");
    }
    String[] parents = Arrays.copyOf(add.fieldNames(), add.fieldNames().length - 1);
    StructField column =
        DataTypes.createStructField(
            add.fieldNames()[parents.length], add.dataType(), add.isNullable());
    SchemaChange added =
        SchemaChange.addColumn(
            Types.toArrow(add.comment() == null ? column : column.withComment(add.comment())),
            parents);
    DataType declared = parents.length == 0 ? add.dataType() : new StructType().add(column);
    return Stream.concat(Stream.of(added), limit(column.name(), declared)).toList();
  }

  /**
   * Returns the change that enforces the length of a new {@code VARCHAR} column, or none for
   * another type.
   */
  static Stream<SchemaChange> limit(String column, DataType type) {
    return Stream.ofNullable(length(column, type))
        .map(length -> SchemaChange.updateColumnLength(column, length));
  }

  private static Integer length(String column, DataType type) {
    if (type instanceof VarcharType text) {
      return text.length();
    }
    if (type.existsRecursively(part -> part instanceof VarcharType)) {
      throw new UnsupportedException(
          "column '" + column + "': a VARCHAR inside another type is not supported; use STRING");
    }
    return null;
  }

  private static String column(TableChange.ColumnChange change) {
    if (change.fieldNames().length > 1) {
      throw new UnsupportedException(
          "changing the field "
              + String.join(".", change.fieldNames())
              + " of a struct is not supported");
    }
    return change.fieldNames()[0];
  }
}
