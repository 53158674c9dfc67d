package org.fragmenta;

/** Gives the score of each row that a search has found. */
@FunctionalInterface
public interface ScoreGetter {
  /** Returns the row's score. A higher score is a better match. */
  float score(long rowId);
}
