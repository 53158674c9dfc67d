package org.fragmenta;

import java.io.Serializable;
import java.util.Map;

/**
 * Names one version of one table, so that another process can open it.
 *
 * @param location the database
 * @param name the table's name
 * @param id the table's id, which distinguishes it from a later table with the same name
 * @param version the version
 * @param overrides properties that take the place of the table's for reads, such as {@code
 *     scalar-index.search-mode}
 */
public record DatasetReference(
    Location location, TableName name, String id, long version, Map<String, String> overrides)
    implements Serializable {
  /** Copies the overrides. */
  public DatasetReference {
    overrides = Map.copyOf(overrides);
  }

  /** Returns a reference with other overrides. */
  public DatasetReference withOverrides(Map<String, String> properties) {
    return new DatasetReference(location, name, id, version, properties);
  }

  /** Opens the version, with {@linkplain Location#connect shared caches}. */
  public Dataset open() {
    return open(AsOf.version(version));
  }

  /** Opens the latest version of the same table. */
  public Dataset openLatest() {
    return open(null);
  }

  private Dataset open(AsOf asOf) {
    return location.shared().dataset(name, asOf, id, overrides, null);
  }
}
