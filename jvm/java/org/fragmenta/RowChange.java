package org.fragmenta;

/** The kinds of change to existing rows. Each takes rows with the column {@code _rowid}. */
public enum RowChange {
  /** Deletes the rows. */
  DELETE,
  /**
   * Writes the other columns that the rows have. They may have {@code _rowaddr} in the place of
   * {@code _rowid}.
   */
  UPDATE_COLUMNS,
  /**
   * Like {@link #UPDATE_COLUMNS}, but leaves out the columns whose values are all as the table has
   * them.
   */
  UPDATE_ROWS,
  /**
   * Like {@link #UPDATE_COLUMNS}, but adds the columns to the table. They are NULL in all other
   * rows.
   */
  ADD_COLUMNS
}
