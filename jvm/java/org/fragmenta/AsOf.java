package org.fragmenta;

import java.time.Instant;
import java.util.Map;

/** Names a version of a table. */
public final class AsOf {
  private final Map<String, Object> json;

  private AsOf(String kind, Object value) {
    json = Json.object(kind, value);
  }

  /** The version with this number. */
  public static AsOf version(long version) {
    if (version < 0) {
      throw new InvalidInputException("a version cannot be negative, as " + version + " is");
    }
    return new AsOf("version", version);
  }

  /** The version that a tag points to. */
  public static AsOf tag(String tag) {
    return new AsOf("tag", tag);
  }

  /** The version that was the latest at {@code time}. */
  public static AsOf time(Instant time) {
    return new AsOf(
        "micros",
        Math.addExact(Math.multiplyExact(time.getEpochSecond(), 1_000_000), time.getNano() / 1000));
  }

  /** A version if {@code text} is a number, and otherwise a tag. */
  public static AsOf parse(String text) {
    return text.matches("[0-9]{1,18}") ? version(Long.parseLong(text)) : tag(text);
  }

  static Object json(AsOf asOf) {
    return asOf == null ? null : asOf.json;
  }
}
