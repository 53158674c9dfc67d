package org.fragmenta;

import org.apache.arrow.vector.types.pojo.Schema;

/** The change that {@link Fragment#mergeColumns} has prepared. */
public final class FragmentMergeResult extends Change {
  private static final long serialVersionUID = 1;

  private final FragmentMetadata fragment;
  private final byte[] schema;

  FragmentMergeResult(FragmentMetadata fragment, Schema schema) {
    super(fragment);
    this.fragment = fragment;
    this.schema = schema.serializeAsMessage();
  }

  /**
   * Returns the fragment, which keeps its id. Committing it is the same as committing this result.
   */
  public FragmentMetadata getFragmentMetadata() {
    return fragment;
  }

  /** Returns the table's columns with the new ones. */
  public Schema getSchema() {
    return Json.schema(schema);
  }
}
