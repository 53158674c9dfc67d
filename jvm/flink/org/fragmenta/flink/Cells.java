package org.fragmenta.flink;

import java.time.LocalTime;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.BitVector;
import org.apache.arrow.vector.DateDayVector;
import org.apache.arrow.vector.DecimalVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.Float4Vector;
import org.apache.arrow.vector.Float8Vector;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.SmallIntVector;
import org.apache.arrow.vector.TimeNanoVector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.TinyIntVector;
import org.apache.arrow.vector.ValueVector;
import org.apache.arrow.vector.VarBinaryVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.MapVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericMapData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.logical.ArrayType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.MapType;
import org.fragmenta.InvalidInputException;

/** Converts single values between Arrow's vectors in portable types and Flink's internal data. */
final class Cells {
  private static final long NANOS_PER_MILLI = 1_000_000;

  private Cells() {}

  static GenericRowData row(List<FieldVector> columns, int row) {
    GenericRowData cells = new GenericRowData(columns.size());
    for (int i = 0; i < columns.size(); i++) {
      cells.setField(i, read(columns.get(i), row));
    }
    return cells;
  }

  private static Object read(ValueVector vector, int row) {
    if (vector.isNull(row)) {
      return null;
    } else if (vector instanceof VarCharVector texts) {
      return StringData.fromBytes(texts.get(row));
    } else if (vector instanceof DecimalVector numbers) {
      return DecimalData.fromBigDecimal(
          numbers.getObject(row), numbers.getPrecision(), numbers.getScale());
    } else if (vector instanceof TimeStampVector times) {
      long micros = times.get(row);
      return TimestampData.fromEpochMillis(
          Math.floorDiv(micros, 1000), Math.floorMod(micros, 1000) * 1000);
    } else if (vector instanceof TimeNanoVector times) {
      if (times.get(row) % NANOS_PER_MILLI != 0) {
        throw new InvalidInputException(
            "in Flink, column '"
                + vector.getName()
                + "' has milliseconds, and cannot hold "
                + LocalTime.ofNanoOfDay(times.get(row)));
      }
      return (int) (times.get(row) / NANOS_PER_MILLI);
    } else if (vector instanceof MapVector maps) {
      List<FieldVector> pair = maps.getDataVector().getChildrenFromFields();
      Map<Object, Object> entries = new LinkedHashMap<>();
      elements(maps, row).forEach(i -> entries.put(read(pair.get(0), i), read(pair.get(1), i)));
      return new GenericMapData(entries);
    } else if (vector instanceof ListVector lists) {
      return new GenericArrayData(
          elements(lists, row).mapToObj(i -> read(lists.getDataVector(), i)).toArray());
    } else if (vector instanceof StructVector structs) {
      return row(structs.getChildrenFromFields(), row);
    }
    // Flags, numbers, bytes and dates are the same objects on both sides.
    return vector.getObject(row);
  }

  private static IntStream elements(ListVector lists, int row) {
    return IntStream.range(lists.getElementStartIndex(row), lists.getElementEndIndex(row));
  }

  /**
   * Sets a cell of a vector that {@link Types#toPortable} has described. Rows must be set in order.
   */
  static void write(FieldVector vector, int row, Object value, LogicalType type) {
    if (value == null) {
      vector.setNull(row);
      return;
    }
    switch (type.getTypeRoot()) {
      case BOOLEAN -> ((BitVector) vector).setSafe(row, (Boolean) value ? 1 : 0);
      case TINYINT -> ((TinyIntVector) vector).setSafe(row, (byte) value);
      case SMALLINT -> ((SmallIntVector) vector).setSafe(row, (short) value);
      case INTEGER -> ((IntVector) vector).setSafe(row, (int) value);
      case BIGINT -> ((BigIntVector) vector).setSafe(row, (long) value);
      case FLOAT -> ((Float4Vector) vector).setSafe(row, (float) value);
      case DOUBLE -> ((Float8Vector) vector).setSafe(row, (double) value);
      case DECIMAL -> ((DecimalVector) vector).setSafe(row, ((DecimalData) value).toBigDecimal());
      case CHAR, VARCHAR -> ((VarCharVector) vector).setSafe(row, ((StringData) value).toBytes());
      case BINARY, VARBINARY -> ((VarBinaryVector) vector).setSafe(row, (byte[]) value);
      case DATE -> ((DateDayVector) vector).setSafe(row, (int) value);
      case TIME_WITHOUT_TIME_ZONE ->
          ((TimeNanoVector) vector).setSafe(row, (int) value * NANOS_PER_MILLI);
      case ARRAY -> {
        ListVector lists = (ListVector) vector;
        writeAll(
            lists.getDataVector(),
            lists.startNewValue(row),
            (ArrayData) value,
            ((ArrayType) type).getElementType());
        lists.endValue(row, ((ArrayData) value).size());
      }
      case MAP -> writeMap((MapVector) vector, row, (MapData) value, (MapType) type);
      case ROW -> {
        ((StructVector) vector).setIndexDefined(row);
        for (int i = 0; i < type.getChildren().size(); i++) {
          LogicalType part = type.getChildren().get(i);
          write(
              vector.getChildrenFromFields().get(i),
              row,
              RowData.createFieldGetter(part, i).getFieldOrNull((RowData) value),
              part);
        }
      }
      default -> {
        TimestampData time = (TimestampData) value;
        ((TimeStampVector) vector)
            .setSafe(
                row,
                Math.multiplyExact(time.getMillisecond(), 1000)
                    + time.getNanoOfMillisecond() / 1000);
      }
    }
  }

  private static void writeMap(MapVector maps, int row, MapData map, MapType type) {
    StructVector entries = (StructVector) maps.getDataVector();
    int start = maps.startNewValue(row);
    IntStream.range(start, start + map.size()).forEach(entries::setIndexDefined);
    writeAll(entries.getChildrenFromFields().get(0), start, map.keyArray(), type.getKeyType());
    writeAll(entries.getChildrenFromFields().get(1), start, map.valueArray(), type.getValueType());
    maps.endValue(row, map.size());
  }

  private static void writeAll(FieldVector vector, int start, ArrayData values, LogicalType type) {
    ArrayData.ElementGetter getter = ArrayData.createElementGetter(type);
    for (int i = 0; i < values.size(); i++) {
      write(vector, start + i, getter.getElementOrNull(values, i), type);
    }
  }
}
