package org.fragmenta.flink;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.CloseableIterator;
import org.apache.flink.util.FlinkRuntimeException;
import org.fragmenta.Database;
import org.fragmenta.Location;
import org.fragmenta.TaskExecutor;

/**
 * Runs the engine's tasks as one batch job. A task that Flink restarts may report twice, and counts
 * once.
 */
record FlinkTasks(StreamExecutionEnvironment environment, Location location)
    implements TaskExecutor {
  @Override
  public int workers() {
    return Math.max(environment.getParallelism(), 1);
  }

  @Override
  public List<byte[]> run(List<byte[]> tasks) {
    environment.setRuntimeMode(RuntimeExecutionMode.BATCH);
    int parallelism = Math.min(workers(), tasks.size());
    DataStream<Tuple2<Long, byte[]>> results =
        environment
            .fromSequence(0, tasks.size() - 1)
            .setParallelism(parallelism)
            .map(new Run(location, tasks))
            .setParallelism(parallelism)
            .name("Fragmenta task")
            .global();
    Map<Long, byte[]> byTask = new HashMap<>();
    try {
      CloseableIterator<Tuple2<Long, byte[]>> collected =
          results.executeAndCollect("Fragmenta tasks");
      try {
        collected.forEachRemaining(result -> byTask.put(result.f0, result.f1));
      } finally {
        collected.close();
      }
    } catch (Exception cause) {
      throw new FlinkRuntimeException("the job that runs Fragmenta's tasks has failed", cause);
    }
    return List.copyOf(byTask.values());
  }

  private record Run(Location location, List<byte[]> tasks)
      implements MapFunction<Long, Tuple2<Long, byte[]>> {
    @Override
    public Tuple2<Long, byte[]> map(Long task) {
      try (Database database = location.connect()) {
        return Tuple2.of(task, database.runTask(tasks.get(task.intValue())));
      }
    }
  }
}
