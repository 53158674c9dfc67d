package org.fragmenta.spark;

import java.util.Map;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.fragmenta.InvalidInputException;
import org.fragmenta.WriteParams;

/**
 * The options of a DataFrame's write.
 *
 * @param params how its files are written
 * @param isDynamic whether an overwrite replaces only the partitions that it has rows for, or null
 *     if it does not say
 */
record WriteOptions(WriteParams params, Boolean isDynamic) {
  static WriteOptions of(CaseInsensitiveStringMap options) {
    WriteParams.Builder params = new WriteParams.Builder();
    Boolean isDynamic = null;
    for (Map.Entry<String, String> option : options.entrySet()) {
      String value = option.getValue();
      switch (option.getKey()) {
        case "rows_per_fragment" -> {
          if (!value.matches("[0-9]{1,9}")) {
            throw new InvalidInputException(
                "rows_per_fragment must be a whole number, not '" + value + "'");
          }
          params.withMaxRowsPerFile(Integer.parseInt(value));
        }
        case "partitionoverwritemode" -> {
          isDynamic = value.equalsIgnoreCase("dynamic");
          if (!isDynamic && !value.equalsIgnoreCase("static")) {
            throw new InvalidInputException(
                "partitionOverwriteMode must be static or dynamic, not '" + value + "'");
          }
        }
        default ->
            throw new InvalidInputException(
                "a write has no option '"
                    + option.getKey()
                    + "'; it has rows_per_fragment and partitionOverwriteMode");
      }
    }
    return new WriteOptions(params.build(), isDynamic);
  }
}
