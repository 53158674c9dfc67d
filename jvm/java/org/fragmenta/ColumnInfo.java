package org.fragmenta;

/**
 * The rules of a column, which its Arrow field does not show.
 *
 * @param name the column's name
 * @param isGenerated whether the table supplies every value, as for a computed column, so that no
 *     write may give one
 * @param hasDefault whether a write that leaves the column out gets a value other than NULL
 * @param maxLength the maximum number of characters, or null
 */
public record ColumnInfo(String name, boolean isGenerated, boolean hasDefault, Long maxLength) {}
