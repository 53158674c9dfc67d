/**
 * Fragmenta in Flink. Users create a catalog of the type {@code fragmenta}, which {@link
 * org.fragmenta.flink.FragmentaCatalogFactory} opens. The rest translates between Flink and the
 * Java API.
 */
package org.fragmenta.flink;
