/**
 * Fragmenta for Java. Start at {@link org.fragmenta.Database} or {@link org.fragmenta.Dataset}.
 *
 * <p>A call blocks, and an interrupt of its thread cancels it. Every failure is a {@link
 * org.fragmenta.FragmentaException}. Databases and datasets are safe to share between threads.
 */
package org.fragmenta;
