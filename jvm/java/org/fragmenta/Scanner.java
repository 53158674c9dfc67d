package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.types.pojo.Schema;

/**
 * A read of a {@link Dataset}. Rows come in the table's order. Closing the scanner closes its
 * readers.
 */
public final class Scanner implements AutoCloseable {
  /**
   * A split has at least this many rows to read, so that starting its task is a small part of its
   * cost.
   */
  private static final long MIN_SPLIT_ROWS = 1 << 17;

  /** A split takes no further fragment once it has this many rows to read. */
  private static final long MAX_SPLIT_ROWS = 1 << 22;

  private final Dataset dataset;
  private final ScanOptions options;
  private final List<ArrowReader> readers = new ArrayList<>();
  private boolean isClosed;

  /**
   * A part of a scan, for one task.
   *
   * @param options the scan's options, limited to some fragments
   * @param rows the number of rows in those fragments that no index has ruled out
   */
  public record Split(ScanOptions options, long rows) implements Serializable {}

  Scanner(Dataset dataset, ScanOptions options) {
    dataset.handle.id();
    this.dataset = dataset;
    this.options = options;
  }

  private synchronized Object request(String wanted) {
    if (isClosed) {
      throw new InvalidInputException("the scanner is closed");
    }
    Map<String, Object> request = options.json(dataset);
    request.put("wanted", wanted);
    return request;
  }

  /** Runs the scan, and streams its rows. */
  public synchronized ArrowReader scanBatches() {
    ArrowReader reader = Call.rows("scan", request("rows"), null, dataset.allocator());
    readers.add(reader);
    return reader;
  }

  /** Counts the scan's rows. It reads no column for the rows that an index is sure of. */
  public long countRows() {
    return Call.ask("scan", request("count")).get("count").asLong();
  }

  /** Returns the columns of the result. */
  public Schema schema() {
    return Json.schema(Json.bytes(Call.ask("scan", request("plan")).get("schema")));
  }

  /** Describes the plan in one line, with the indexes that it uses. */
  public String explain() {
    return Call.ask("scan", request("plan")).get("text").asText();
  }

  /**
   * Searches the indexes, and divides the fragments that may have matching rows among about {@code
   * workers} tasks, or more for a large scan. A limit applies to each split.
   */
  public List<Split> split(int workers) {
    JsonNode fragments = Call.ask("scan", request("candidates")).get("fragments");
    long total =
        Json.list(fragments, pair -> pair.get(1).asLong()).stream()
            .mapToLong(Long::longValue)
            .sum();
    long wanted = Math.max(MIN_SPLIT_ROWS, Math.min(MAX_SPLIT_ROWS, total / Math.max(workers, 1)));
    List<Split> splits = new ArrayList<>();
    List<Integer> ids = new ArrayList<>();
    long rows = 0;
    for (int i = 0; i < fragments.size(); i++) {
      ids.add(fragments.get(i).get(0).asInt());
      rows += fragments.get(i).get(1).asLong();
      boolean isLast = i + 1 == fragments.size();
      if (isLast || rows + fragments.get(i + 1).get(1).asLong() / 2 >= wanted) {
        splits.add(new Split(new ScanOptions.Builder(options).fragmentIds(ids).build(), rows));
        ids.clear();
        rows = 0;
      }
    }
    return splits;
  }

  @Override
  public synchronized void close() {
    isClosed = true;
    try {
      for (ArrowReader reader : readers) {
        reader.close();
      }
    } catch (IOException cause) {
      throw Call.unreadable(cause);
    }
    readers.clear();
  }
}
