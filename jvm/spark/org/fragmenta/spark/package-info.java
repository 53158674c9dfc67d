/**
 * Fragmenta in Spark. Users name {@link org.fragmenta.spark.FragmentaCatalog} and {@link
 * org.fragmenta.spark.FragmentaExtensions} in Spark's settings. The rest translates between Spark
 * and the Java API.
 */
package org.fragmenta.spark;
