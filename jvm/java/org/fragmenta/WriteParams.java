package org.fragmenta;

import java.io.Serializable;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Options for writing rows, or for creating a table. Serialised, they hold no credentials. */
public final class WriteParams implements Serializable {
  private static final long serialVersionUID = 1;

  private final Integer maxRowsPerFile;
  private final String[] partitionBy;
  private final TreeMap<String, String> properties;
  private final StorageOptions storageOptions;

  private WriteParams(Builder builder) {
    maxRowsPerFile = builder.maxRowsPerFile;
    partitionBy = builder.partitionBy;
    properties = new TreeMap<>(builder.properties);
    storageOptions = builder.storageOptions;
  }

  /** Returns the default options. */
  public static WriteParams defaults() {
    return new Builder().build();
  }

  /** Returns the partition columns of a new table. */
  public List<String> getPartitionBy() {
    return partitionBy == null ? List.of() : List.of(partitionBy);
  }

  /** Returns the properties of a new table. */
  public Map<String, String> getProperties() {
    return Collections.unmodifiableMap(properties);
  }

  /** Returns the options for opening a dataset's URI. */
  public Map<String, String> getStorageOptions() {
    return storageOptions.all();
  }

  Object json() {
    return Json.object(
        "rows_per_fragment", maxRowsPerFile, "partition_by", partitionBy, "properties", properties);
  }

  /** Builds {@link WriteParams}. */
  public static final class Builder {
    private Integer maxRowsPerFile;
    private String[] partitionBy;
    private Map<String, String> properties = Map.of();
    private StorageOptions storageOptions = StorageOptions.NONE;

    /** Starts with the default options. */
    public Builder() {}

    /** Starts with a copy of {@code params}. */
    public Builder(WriteParams params) {
      maxRowsPerFile = params.maxRowsPerFile;
      partitionBy = params.partitionBy;
      properties = params.properties;
      storageOptions = params.storageOptions;
    }

    /** Sets the maximum number of rows in a fragment. The default is 1,048,576. */
    public Builder withMaxRowsPerFile(int rows) {
      if (rows < 1) {
        throw new InvalidInputException(
            "a fragment's maximum number of rows must be at least 1, not " + rows);
      }
      maxRowsPerFile = rows;
      return this;
    }

    /**
     * Partitions a new table by these columns. An existing table must be partitioned by exactly
     * these.
     */
    public Builder withPartitionBy(List<String> columns) {
      partitionBy = columns.isEmpty() ? null : columns.toArray(String[]::new);
      return this;
    }

    /** Sets the properties of a new table. */
    public Builder withProperties(Map<String, String> properties) {
      this.properties = properties;
      return this;
    }

    /** Sets the options with which a dataset's URI in an object store is opened. */
    public Builder withStorageOptions(Map<String, String> options) {
      storageOptions = StorageOptions.of(options);
      return this;
    }

    /** Returns the options. */
    public WriteParams build() {
      return new WriteParams(this);
    }
  }
}
