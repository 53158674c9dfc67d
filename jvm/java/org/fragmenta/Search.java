package org.fragmenta;

import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A query for {@link Dataset#search}. */
public final class Search {
  private final Object json;
  private final double weight;

  private Search(Object json, double weight) {
    this.json = json;
    this.weight = weight;
  }

  /** A full-text search for plain words, or for a query in JSON. */
  public static Search text(String column, String query) {
    return new Search(Json.object("text", Json.object("column", column, "query", query)), 1);
  }

  /** A search for the nearest vectors. */
  public static Search vector(String column, float[] vector) {
    return vector(column, vector, "");
  }

  /** A search for the nearest vectors, with options such as {@code nprobes=8;metric=cosine}. */
  public static Search vector(String column, float[] vector, String options) {
    int[] bits =
        IntStream.range(0, vector.length).map(i -> Float.floatToIntBits(vector[i])).toArray();
    return new Search(
        Json.object("vector", Json.object("column", column, "bits", bits, "options", options)), 1);
  }

  /**
   * Combines the rankings of several searches. The ranker is {@code rrf}, {@code mrr} or {@code
   * weighted_score}.
   */
  public static Search hybrid(String ranker, Search... routes) {
    List<List<Object>> weighted =
        Stream.of(routes).map(route -> List.of(route.json, route.weight)).toList();
    return new Search(Json.object("hybrid", Json.object("routes", weighted, "ranker", ranker)), 1);
  }

  /** Returns this search with a weight, for use in a hybrid search. The default is 1. */
  public Search weight(double factor) {
    return new Search(json, factor);
  }

  Object json() {
    return json;
  }
}
