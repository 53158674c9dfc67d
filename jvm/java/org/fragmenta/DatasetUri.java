package org.fragmenta;

import java.util.Map;
import org.apache.arrow.memory.BufferAllocator;

/**
 * A dataset's URI: the address of its database, a slash, and the table's name. Lance's suffix may
 * follow.
 */
record DatasetUri(Location location, TableName name) {
  static DatasetUri parse(String uri, Map<String, String> storageOptions) {
    String path = uri.replaceAll("/+$", "");
    int slash = path.lastIndexOf('/');
    if (slash < 1 || path.substring(0, slash).endsWith(":/")) {
      throw new InvalidInputException(
          "a dataset's URI is a database, a slash and a table, as in /data/db/users");
    }
    TableName name = TableName.parse(path.substring(slash + 1).replaceAll("\\.lance$", ""));
    return new DatasetUri(new Location(path.substring(0, slash), storageOptions, null), name);
  }

  Dataset open(AsOf asOf, BufferAllocator allocator) {
    return location.shared().dataset(name, asOf, null, Map.of(), allocator);
  }
}
