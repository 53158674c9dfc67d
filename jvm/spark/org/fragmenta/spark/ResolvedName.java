package org.fragmenta.spark;

import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.connector.catalog.CatalogManager;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.fragmenta.InvalidInputException;
import org.fragmenta.TableName;
import scala.jdk.javaapi.CollectionConverters;

/** A table in one of our catalogs, found by Spark's rules for names. The table need not exist. */
record ResolvedName(FragmentaCatalog catalog, TableName table) {
  /** Returns nothing if the name belongs to a catalog of another kind. */
  static Optional<ResolvedName> of(SparkSession spark, List<String> parts) {
    CatalogManager catalogs = spark.sessionState().catalogManager();
    boolean namesCatalog = parts.size() > 1 && catalogs.isCatalogRegistered(parts.get(0));
    CatalogPlugin found = namesCatalog ? catalogs.catalog(parts.get(0)) : catalogs.currentCatalog();
    if (!(found instanceof FragmentaCatalog catalog)) {
      return Optional.empty();
    }
    List<String> written = parts.subList(namesCatalog ? 1 : 0, parts.size() - 1);
    String[] namespace =
        parts.size() == 1 ? catalogs.currentNamespace() : written.toArray(String[]::new);
    Identifier table = Identifier.of(namespace, parts.get(parts.size() - 1));
    return Optional.of(new ResolvedName(catalog, FragmentaCatalog.tableName(table)));
  }

  /** Splits a name that is given as text, as in the argument of a function. */
  static List<String> parts(SparkSession spark, String name) {
    try {
      return CollectionConverters.asJava(
          spark.sessionState().sqlParser().parseMultipartIdentifier(name));
    } catch (ParseException cause) {
      throw new InvalidInputException(
          "'"
              + name
              + "' is not the name of a table; put a part with other characters in backticks");
    }
  }
}
