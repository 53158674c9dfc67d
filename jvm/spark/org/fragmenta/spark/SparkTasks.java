package org.fragmenta.spark;

import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.fragmenta.Database;
import org.fragmenta.Location;
import org.fragmenta.TaskExecutor;

/**
 * Runs the engine's tasks as one Spark job. Spark retries a task that fails, and returns one result
 * for each.
 */
record SparkTasks(SparkSession spark, Location location) implements TaskExecutor {
  @Override
  public int workers() {
    return spark.sparkContext().defaultParallelism();
  }

  @Override
  public List<byte[]> run(List<byte[]> tasks) {
    JavaSparkContext context = JavaSparkContext.fromSparkContext(spark.sparkContext());
    return context.parallelize(tasks, tasks.size()).map(new Run(location)).collect();
  }

  private record Run(Location location)
      implements org.apache.spark.api.java.function.Function<byte[], byte[]> {
    @Override
    public byte[] call(byte[] task) {
      try (Database database = location.connect()) {
        return database.runTask(task);
      }
    }
  }
}
