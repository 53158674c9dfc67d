import java.io.IOException;
import java.io.ObjectInputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.fragmenta.Database;
import org.fragmenta.Dataset;
import org.fragmenta.DatasetReference;
import org.fragmenta.Location;
import org.fragmenta.TableName;
import org.fragmenta.WriteParams;

/** Saves what a program would send to its workers, or opens that as a worker would. */
final class Credentials {
  private Credentials() {}

  /** Takes a file. With an address and an endpoint too, it writes the file. */
  public static void main(String[] arguments) throws Exception {
    Path file = Path.of(arguments[0]);
    if (arguments.length > 1) {
      save(file, arguments[1], arguments[2]);
      return;
    }
    try (ObjectInputStream input = new ObjectInputStream(Files.newInputStream(file));
        Dataset table = ((DatasetReference) ((List<?>) input.readObject()).get(0)).open()) {
      System.out.println(table.countRows());
    }
  }

  private static void save(Path file, String address, String endpoint) throws IOException {
    Map<String, String> options =
        Map.of(
            "aws_endpoint", endpoint,
            "aws_access_key_id", "given-key",
            "aws_secret_access_key", "given-secret");
    WriteParams params = new WriteParams.Builder().withStorageOptions(options).build();
    try (Database db = Database.open(new Location(address, options, null), null);
        Dataset table = db.dataset("t")) {
      List<Object> sent =
          List.of(
              table.reference(),
              db.location(),
              params,
              table.draftReplacement(Suite.USERS, params),
              db.draftTable(TableName.parse("u"), Suite.USERS, params));
      Files.write(file, Suite.serialised(sent));
      System.out.println(sent);
    }
  }
}
