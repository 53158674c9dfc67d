package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;

/**
 * An object store's options, in a form that is safe to serialise or print. The credentials stay in
 * a table of this process, so a copy in another process has none, and uses that process's
 * environment.
 *
 * @param sent the options that other processes get
 * @param credentialsId the random key of the credentials in this process, or null if there are none
 */
record StorageOptions(Map<String, String> sent, UUID credentialsId) implements Serializable {
  static final StorageOptions NONE = new StorageOptions(Map.of(), null);

  private static final Map<Map<String, String>, UUID> IDS = new ConcurrentHashMap<>();
  private static final Map<UUID, Map<String, String>> CREDENTIALS = new ConcurrentHashMap<>();

  /** Separates the credentials from the other options. */
  static StorageOptions of(Map<String, String> options) {
    if (options.isEmpty()) {
      return NONE;
    }
    Map<String, String> others = new HashMap<>(Map.copyOf(options));
    Map<String, String> credentials = new HashMap<>();
    for (JsonNode name : Call.ask("credential_names", options)) {
      credentials.put(name.asText(), others.remove(name.asText()));
    }
    return new StorageOptions(
        Map.copyOf(others), credentials.isEmpty() ? null : remember(credentials));
  }

  /** Equal credentials get the same id, so that equal locations share their caches. */
  private static UUID remember(Map<String, String> credentials) {
    UUID id = IDS.computeIfAbsent(credentials, any -> UUID.randomUUID());
    CREDENTIALS.put(id, credentials);
    return id;
  }

  /** Returns the options, with the credentials if this process has them. */
  Map<String, String> all() {
    Map<String, String> all = new HashMap<>(sent);
    if (credentialsId != null) {
      all.putAll(CREDENTIALS.getOrDefault(credentialsId, Map.of()));
    }
    return Map.copyOf(all);
  }

  /** Returns options that carry the credentials to other processes. */
  StorageOptions sendingCredentials() {
    return new StorageOptions(all(), null);
  }
}
