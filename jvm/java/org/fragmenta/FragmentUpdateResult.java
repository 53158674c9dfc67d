package org.fragmenta;

import java.util.List;

/** The change that {@link Fragment#updateColumns} has prepared. */
public final class FragmentUpdateResult extends Change {
  private static final long serialVersionUID = 1;

  private final FragmentMetadata fragment;
  private final String[] columns;

  FragmentUpdateResult(FragmentMetadata fragment, String[] columns) {
    super(fragment);
    this.fragment = fragment;
    this.columns = columns;
  }

  /**
   * Returns the fragment, which keeps its id. Committing it is the same as committing this result.
   */
  public FragmentMetadata getUpdatedFragment() {
    return fragment;
  }

  /** Returns the names of the columns that the change writes. It is empty if no row matched. */
  public List<String> getFieldsModified() {
    return List.of(columns);
  }
}
