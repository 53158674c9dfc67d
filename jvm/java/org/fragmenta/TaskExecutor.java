package org.fragmenta;

import java.util.List;

/**
 * Runs the tasks of index builds, segment merges, compactions and column refreshes in other
 * processes. The database still plans the work, and commits it once.
 */
public interface TaskExecutor {
  /** Returns the number of tasks that run at a time. */
  int workers();

  /**
   * Has a worker call {@link Database#runTask} for each task, and returns one result for each, in
   * any order. It is safe to run a task more than once. This is called on the thread that runs the
   * statement.
   */
  List<byte[]> run(List<byte[]> tasks);
}
