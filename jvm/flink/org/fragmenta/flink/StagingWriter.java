package org.fragmenta.flink;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.flink.api.connector.sink2.CommittingSinkWriter;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.LogicalType;
import org.fragmenta.Change;
import org.fragmenta.ChangeWriter;
import org.fragmenta.Dataset;

/**
 * Collects a task's rows into Arrow batches, and streams them into new fragments, which end at each
 * checkpoint.
 */
final class StagingWriter implements CommittingSinkWriter<RowData, Change> {
  private static final int BATCH_ROWS = 8192;
  private static final long BATCH_BYTES = 16 << 20;

  private final StagingSink sink;
  private final List<LogicalType> types = new ArrayList<>();
  private final List<RowData.FieldGetter> getters = new ArrayList<>();
  private final BufferAllocator allocator = new RootAllocator();
  private final VectorSchemaRoot batch;
  private ChangeWriter writer;
  private int rows;
  private long firstBytes;

  StagingWriter(StagingSink sink) {
    this.sink = sink;
    List<Field> fields = new ArrayList<>();
    for (String column : sink.columns()) {
      int position = sink.row().getFieldIndex(column);
      LogicalType type = sink.row().getTypeAt(position).copy(true);
      types.add(type);
      getters.add(RowData.createFieldGetter(type, position));
      fields.add(Types.toPortable(column, type, column));
    }
    batch = VectorSchemaRoot.create(new Schema(fields), allocator);
  }

  @Override
  public void write(RowData row, Context context) {
    for (int i = 0; i < types.size(); i++) {
      Cells.write(batch.getVector(i), rows, getters.get(i).getFieldOrNull(row), types.get(i));
    }
    // The first row allocates room for thousands, so only the growth after it counts.
    if (++rows == 1) {
      firstBytes = allocator.getAllocatedMemory();
    } else if (rows == BATCH_ROWS || allocator.getAllocatedMemory() > firstBytes + BATCH_BYTES) {
      flush(false);
    }
  }

  @Override
  public void flush(boolean isEndOfInput) {
    if (rows == 0) {
      return;
    }
    if (writer == null) {
      try (Dataset dataset = sink.open()) {
        writer = dataset.newFragments(batch, sink.params(), sink.filter());
      }
    }
    batch.setRowCount(rows);
    writer.writeBatch();
    batch.clear();
    // A vector would otherwise start again with its largest size.
    batch.getFieldVectors().forEach(vector -> vector.setInitialCapacity(BATCH_ROWS));
    rows = 0;
  }

  @Override
  public Collection<Change> prepareCommit() {
    flush(false);
    if (writer == null) {
      // An overwrite must be committed even if it has no rows.
      return sink.mode() == StagingSink.Mode.APPEND ? List.of() : List.of(Change.join(List.of()));
    }
    try (ChangeWriter finished = writer) {
      writer = null;
      return List.of(finished.finish());
    }
  }

  @Override
  public void close() {
    if (writer != null) {
      writer.close();
    }
    batch.close();
    allocator.close();
  }
}
