package org.fragmenta;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.channels.Channels;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.apache.arrow.vector.ipc.ReadChannel;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.arrow.vector.types.pojo.Schema;

/** Builds requests, and reads replies. */
final class Json {
  private static final ObjectMapper MAPPER = new ObjectMapper();

  private Json() {}

  /** Returns an object with these names and values, which alternate. A null value is left out. */
  static Map<String, Object> object(Object... namesAndValues) {
    Map<String, Object> object = new HashMap<>();
    for (int i = 0; i < namesAndValues.length; i += 2) {
      if (namesAndValues[i + 1] != null) {
        object.put((String) namesAndValues[i], namesAndValues[i + 1]);
      }
    }
    return object;
  }

  static byte[] write(Object request) {
    try {
      return MAPPER.writeValueAsBytes(plain(request));
    } catch (IOException cause) {
      throw new InvalidInputException(cause.getMessage());
    }
  }

  private static Object plain(Object value) {
    if (value instanceof Map<?, ?> map) {
      Map<Object, Object> copy = new HashMap<>();
      map.forEach((name, part) -> copy.put(name, plain(part)));
      return copy;
    }
    return value instanceof Handle handle ? handle.id() : value;
  }

  static JsonNode read(byte[] reply) {
    try {
      return MAPPER.readTree(reply);
    } catch (IOException cause) {
      throw new InternalException(cause.getMessage());
    }
  }

  static <T> T as(JsonNode node, Class<T> type) {
    return MAPPER.convertValue(node, type);
  }

  static <T> List<T> list(JsonNode array, Function<JsonNode, T> read) {
    List<T> items = new ArrayList<>();
    array.forEach(item -> items.add(read.apply(item)));
    return Collections.unmodifiableList(items);
  }

  static byte[] bytes(JsonNode text) {
    return Base64.getDecoder().decode(text.asText());
  }

  /** Reads a schema from an IPC message. */
  static Schema schema(byte[] message) {
    try (ReadChannel input =
        new ReadChannel(Channels.newChannel(new ByteArrayInputStream(message)))) {
      return MessageSerializer.deserializeSchema(input);
    } catch (IOException cause) {
      throw new InternalException(cause.getMessage());
    }
  }
}
