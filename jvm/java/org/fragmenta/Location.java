package org.fragmenta;

import java.io.Serializable;
import java.lang.ref.SoftReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/**
 * Where a database is, and how to open it. It can be sent to other processes, and then holds no
 * credentials: each process takes those from its own environment.
 */
public final class Location implements Serializable {
  private static final long serialVersionUID = 1;
  private static final String STORAGE = "storage.";
  private static final Set<String> ADDRESS_OPTIONS = Set.of("path", "root", "warehouse");
  private static final Map<Location, SoftReference<Database>> SHARED = new HashMap<>();

  private final String address;
  final StorageOptions storage;
  private final String memoryLimit;

  /**
   * Describes a database.
   *
   * @param address a folder, or an address such as {@code s3://bucket/db}
   * @param storageOptions options for an object store, which take precedence over environment
   *     variables
   * @param memoryLimit the memory limit of a process that opens the database, such as {@code 2GB},
   *     or null for the default
   */
  public Location(String address, Map<String, String> storageOptions, String memoryLimit) {
    this(address, StorageOptions.of(storageOptions), memoryLimit);
  }

  Location(String address, StorageOptions storage, String memoryLimit) {
    this.address = address;
    this.storage = storage;
    this.memoryLimit = memoryLimit;
  }

  /** Returns the location {@code address}, with no options. */
  public static Location of(String address) {
    return new Location(address, Map.of(), null);
  }

  /**
   * Reads a catalog's options: the address as {@code path}, {@code root} or {@code warehouse},
   * {@code memory_limit}, and storage options that start with {@code storage.}. Any other option is
   * an error.
   */
  public static Location of(Map<String, String> options) {
    List<String> addresses = new ArrayList<>();
    Map<String, String> storage = new HashMap<>();
    String memoryLimit = null;
    for (Map.Entry<String, String> option : options.entrySet()) {
      String name = option.getKey().toLowerCase(Locale.ROOT);
      if (ADDRESS_OPTIONS.contains(name)) {
        addresses.add(option.getValue());
      } else if (name.startsWith(STORAGE)) {
        storage.put(name.substring(STORAGE.length()), option.getValue());
      } else if (name.equals("memory_limit")) {
        memoryLimit = option.getValue();
      } else {
        throw new InvalidInputException(
            "a catalog has no option '"
                + name
                + "'; it has path (or warehouse), memory_limit and storage.*");
      }
    }
    if (addresses.size() != 1) {
      throw new InvalidInputException(
          "give the catalog's database in one option: path or warehouse");
    }
    return new Location(addresses.get(0), storage, memoryLimit);
  }

  /** Returns the database's folder or address. */
  public String address() {
    return address;
  }

  /** Returns the memory limit, or null for the default. */
  public String memoryLimit() {
    return memoryLimit;
  }

  /**
   * Returns a location that carries its credentials when it is serialised. So do the references and
   * drafts of a database that is opened with it. Never store one.
   */
  public Location sendingCredentials() {
    return new Location(address, storage.sendingCredentials(), memoryLimit);
  }

  /**
   * Opens the database with caches that the whole process shares, and that outlive the handle. This
   * suits a worker, which opens the database for each task.
   */
  public Database connect() {
    return shared().fork();
  }

  /** Returns the handle that holds the shared caches. The caller must not close it. */
  Database shared() {
    synchronized (SHARED) {
      SHARED.values().removeIf(known -> known.refersTo(null));
      Database shared = SHARED.containsKey(this) ? SHARED.get(this).get() : null;
      if (shared == null) {
        shared = Database.open(this, null);
        SHARED.put(this, new SoftReference<>(shared));
      }
      return shared;
    }
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Location that
        && Objects.equals(address, that.address)
        && storage.equals(that.storage)
        && Objects.equals(memoryLimit, that.memoryLimit);
  }

  @Override
  public int hashCode() {
    return Objects.hash(address, storage, memoryLimit);
  }

  /** Returns only the address. */
  @Override
  public String toString() {
    return address;
  }
}
