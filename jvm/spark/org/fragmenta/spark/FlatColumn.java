package org.fragmenta.spark;

import org.apache.arrow.vector.BaseFixedWidthVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.vectorized.ArrowColumnVector;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * A column of numbers or text, which is read straight from Arrow's buffers. Spark's own wrapper
 * checks bounds twice for each cell, and makes a {@code BigDecimal} of each decimal, which together
 * take nearly half of a full scan.
 *
 * <p>The reads are unchecked. That is safe because the engine wrote the buffers, and Spark asks
 * only for the rows of the batch, and only until it asks for the next batch.
 */
final class FlatColumn extends ArrowColumnVector {
  private static final int DECIMAL_BYTES = 16;

  private final boolean hasNull;
  private final long validity;
  private final long values;
  private final long offsets;

  private FlatColumn(FieldVector vector) {
    super(vector);
    hasNull = vector.getNullCount() > 0;
    validity = vector.getValidityBufferAddress();
    values = vector.getDataBufferAddress();
    offsets = vector instanceof VarCharVector ? vector.getOffsetBufferAddress() : 0;
  }

  static ColumnVector wrap(FieldVector vector) {
    boolean isFlat = vector instanceof BaseFixedWidthVector || vector instanceof VarCharVector;
    return isFlat ? new FlatColumn(vector) : new ArrowColumnVector(vector);
  }

  @Override
  public boolean isNullAt(int row) {
    return hasNull && (Platform.getByte(null, validity + (row >> 3)) & 1 << (row & 7)) == 0;
  }

  @Override
  public int getInt(int row) {
    return Platform.getInt(null, values + (long) row * Integer.BYTES);
  }

  @Override
  public long getLong(int row) {
    return Platform.getLong(null, values + (long) row * Long.BYTES);
  }

  @Override
  public double getDouble(int row) {
    return Platform.getDouble(null, values + (long) row * Double.BYTES);
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    if (precision > Decimal.MAX_LONG_DIGITS() || isNullAt(row)) {
      return super.getDecimal(row, precision, scale);
    }
    // The low half of the 128 bits comes first, and holds the whole value.
    return Decimal.createUnsafe(
        Platform.getLong(null, values + (long) row * DECIMAL_BYTES), precision, scale);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    long position = offsets + (long) row * Integer.BYTES;
    int start = Platform.getInt(null, position);
    return isNullAt(row)
        ? null
        : UTF8String.fromAddress(
            null, values + start, Platform.getInt(null, position + Integer.BYTES) - start);
  }
}
