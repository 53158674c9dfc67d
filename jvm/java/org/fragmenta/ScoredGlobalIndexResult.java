package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.Serializable;
import java.util.LinkedHashMap;
import java.util.List;

/** The rows that a search has found, best first, with their scores. */
public final class ScoredGlobalIndexResult implements GlobalIndexResult, Serializable {
  private static final long serialVersionUID = 1;

  private final LinkedHashMap<Long, Float> scores = new LinkedHashMap<>();

  ScoredGlobalIndexResult(JsonNode hits) {
    hits.forEach(hit -> scores.put(hit.get(0).asLong(), Float.intBitsToFloat(hit.get(1).asInt())));
  }

  @Override
  public List<Long> results() {
    return List.copyOf(scores.keySet());
  }

  /** Returns the scores of the rows in {@link #results}. */
  public ScoreGetter scoreGetter() {
    return rowId -> {
      Float score = scores.get(rowId);
      if (score == null) {
        throw new NotFoundException("row " + rowId + " is not among the search's results");
      }
      return score;
    };
  }
}
