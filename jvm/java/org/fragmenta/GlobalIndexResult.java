package org.fragmenta;

import java.util.List;

/** The rows that a search has found. {@link ScanOptions.Builder#rowIds} reads them. */
public interface GlobalIndexResult {
  /** Returns the rows' ids, which are values of {@code _rowid}. */
  List<Long> results();
}
