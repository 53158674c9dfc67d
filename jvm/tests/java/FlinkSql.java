import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.util.ExceptionUtils;

/**
 * Runs Flink SQL for the tests. Each line of input is a request in JSON, and each line of output
 * its reply.
 */
public final class FlinkSql {
  private static final ObjectMapper JSON = new ObjectMapper();

  private FlinkSql() {}

  /** Passes a number through slowly, and fails the first time that it sees each of some numbers. */
  public static final class FailOnce extends ScalarFunction {
    private static final long serialVersionUID = 1;

    /** Flink calls this. */
    public FailOnce() {}

    /** {@code folder} keeps a file for each failure. */
    public long eval(Long number, Long period, String folder) throws Exception {
      Thread.sleep(1);
      if (number % period == 0 && Path.of(folder, number.toString()).toFile().createNewFile()) {
        throw new IllegalStateException("failing at " + number);
      }
      return number;
    }
  }

  /**
   * Sends the jobs of procedures to the cluster, as {@code flink run} does. Each would otherwise
   * start a cluster.
   */
  @SuppressWarnings("try")
  private static final class Launcher extends StreamExecutionEnvironment {
    static void submitWith(Configuration settings) {
      initializeContextEnvironment(ignored -> new StreamExecutionEnvironment(settings));
    }
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    BufferedReader requests =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    int port = startCluster();
    TableEnvironment session = null;
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      JsonNode request = JSON.readTree(line);
      Map<String, Object> reply = new HashMap<>();
      try {
        if (request.has("settings")) {
          session = open(port, request.get("settings"));
        } else {
          reply.put("rows", run(session, request.get("sql").asText()));
        }
      } catch (Exception error) {
        reply.put("error", ExceptionUtils.stringifyException(error));
      }
      replies.write(JSON.writeValueAsBytes(reply));
      replies.println();
    }
  }

  /** Starts a cluster of two task managers, and returns its port. */
  private static int startCluster() throws Exception {
    Map<String, String> settings = new HashMap<>(Map.of("rest.bind-port", "0"));
    Stream.of(
            "jobmanager.bind-host",
            "jobmanager.rpc.address",
            "taskmanager.bind-host",
            "taskmanager.host",
            "rest.bind-address",
            "rest.address")
        .forEach(name -> settings.put(name, "127.0.0.1"));
    MiniClusterConfiguration.Builder layout =
        new MiniClusterConfiguration.Builder().setConfiguration(Configuration.fromMap(settings));
    MiniCluster cluster =
        new MiniCluster(
            layout
                .setCommonBindAddress("127.0.0.1")
                .setNumTaskManagers(2)
                .setNumSlotsPerTaskManager(2)
                .build());
    cluster.start();
    return cluster.getRestAddress().get().getPort();
  }

  private static TableEnvironment open(int port, JsonNode given) {
    Map<String, String> settings =
        new HashMap<>(
            Map.of(
                "execution.target", "remote", "rest.address", "127.0.0.1", "rest.port", "" + port));
    settings.putAll(
        Map.of(
            "parallelism.default", "2", "table.dml-sync", "true", "table.local-time-zone", "UTC"));
    given
        .properties()
        .forEach(setting -> settings.put(setting.getKey(), setting.getValue().asText()));
    Launcher.submitWith(Configuration.fromMap(settings));
    TableEnvironment session = TableEnvironment.create(Configuration.fromMap(settings));
    session.createTemporarySystemFunction("fail_once", FailOnce.class);
    return session;
  }

  private static List<Map<String, Object>> run(TableEnvironment session, String statement) {
    TableResult result = session.executeSql(statement);
    List<String> names = result.getResolvedSchema().getColumnNames();
    List<Map<String, Object>> rows = new ArrayList<>();
    result
        .collect()
        .forEachRemaining(
            row -> {
              Map<String, Object> cells = new LinkedHashMap<>();
              names.forEach(name -> cells.put(name, plain(row.getField(cells.size()))));
              rows.add(cells);
            });
    return rows;
  }

  private static Object plain(Object value) {
    if (value instanceof Object[] items) {
      return Stream.of(items).map(FlinkSql::plain).toList();
    }
    boolean isJson =
        value == null
            || value instanceof Boolean
            || value instanceof byte[]
            || value instanceof Map
            || value instanceof Number;
    return isJson && !(value instanceof BigDecimal) ? value : value.toString();
  }
}
