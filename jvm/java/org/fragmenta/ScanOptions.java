package org.fragmenta;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Says which rows and columns a {@link Scanner} reads. */
public final class ScanOptions implements Serializable {
  private static final long serialVersionUID = 1;

  private final Builder options;

  private ScanOptions(Builder options) {
    this.options = options;
  }

  /** Returns the fragments that the scan is limited to. */
  public Optional<List<Integer>> getFragmentIds() {
    return Optional.ofNullable(options.fragments).map(List::of);
  }

  Map<String, Object> json(Dataset dataset) {
    List<String> columns =
        options.columns == null ? null : new ArrayList<>(List.of(options.columns));
    if (options.withRowId || options.withRowAddress) {
      if (columns == null) {
        columns = new ArrayList<>(dataset.getColumns().stream().map(ColumnInfo::name).toList());
      }
      columns.addAll(options.withRowId ? List.of("_rowid") : List.of());
      columns.addAll(options.withRowAddress ? List.of("_rowaddr") : List.of());
    }
    return Json.object(
        "dataset", dataset.handle,
        "columns", columns,
        "filter", Sql.json(options.filter),
        "fragments", options.fragments,
        "rows", options.rows,
        "limit", options.limit,
        "batch_size", options.batchSize,
        "is_portable", options.portableTypes,
        "is_for_change", options.forChange);
  }

  /** Builds {@link ScanOptions}. By default a scan reads all rows and columns. */
  public static final class Builder implements Serializable {
    private static final long serialVersionUID = 1;

    private String[] columns;
    private Sql filter;
    private Integer[] fragments;
    private long[] rows;
    private Long limit;
    private Long batchSize;
    private boolean withRowId;
    private boolean withRowAddress;
    private boolean portableTypes;
    private boolean forChange;

    /** Starts with the default options. */
    public Builder() {}

    /** Starts with a copy of {@code options}. */
    public Builder(ScanOptions options) {
      this(options.options);
    }

    private Builder(Builder other) {
      columns = other.columns;
      filter = other.filter;
      fragments = other.fragments;
      rows = other.rows;
      limit = other.limit;
      batchSize = other.batchSize;
      withRowId = other.withRowId;
      withRowAddress = other.withRowAddress;
      portableTypes = other.portableTypes;
      forChange = other.forChange;
    }

    /**
     * Reads these columns, in this order. They may include {@code _rowid}, {@code _rowaddr} and
     * {@code _fragid}.
     */
    public Builder columns(List<String> names) {
      columns = names.toArray(String[]::new);
      return this;
    }

    /** Reads only the rows that pass a condition in SQL. It uses the table's indexes. */
    public Builder filter(String condition, Object... values) {
      return filter(Sql.of(condition, values));
    }

    /** Like {@link #filter(String, Object...)}. */
    public Builder filter(Sql condition) {
      filter = condition;
      return this;
    }

    /** Reads only these fragments. */
    public Builder fragmentIds(List<Integer> ids) {
      fragments = ids.toArray(Integer[]::new);
      return this;
    }

    /**
     * Reads only the rows with these ids, such as the results of a search. They come in the table's
     * order.
     */
    public Builder rowIds(Collection<Long> ids) {
      rows = ids.stream().mapToLong(Long::longValue).toArray();
      return this;
    }

    /** Reads at most this many rows. */
    public Builder limit(long count) {
      limit = atLeast(0, count, "limit");
      return this;
    }

    /** Sets the maximum number of rows in a batch. */
    public Builder batchSize(long count) {
      batchSize = atLeast(1, count, "batch size");
      return this;
    }

    private static long atLeast(long least, long count, String what) {
      if (count < least) {
        throw new InvalidInputException(
            "a scan's " + what + " must be at least " + least + ", not " + count);
      }
      return count;
    }

    /** Adds the column {@code _rowid} after the others. */
    public Builder withRowId(boolean isWanted) {
      withRowId = isWanted;
      return this;
    }

    /** Adds the column {@code _rowaddr} after the others. */
    public Builder withRowAddress(boolean isWanted) {
      withRowAddress = isWanted;
      return this;
    }

    /**
     * Converts the columns to the types that Spark and Flink read: signed integers, plain strings
     * and lists, and timestamps in microseconds. A value that would lose something is an error.
     */
    public Builder portableTypes(boolean isWanted) {
      portableTypes = isWanted;
      return this;
    }

    /**
     * Says that a change will act on the rows. The scan then ignores the fast mode, and refuses
     * stale computed cells.
     */
    public Builder forChange(boolean isForChange) {
      forChange = isForChange;
      return this;
    }

    /** Returns the options. */
    public ScanOptions build() {
      return new ScanOptions(new Builder(this));
    }
  }
}
