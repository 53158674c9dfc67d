package org.fragmenta;

import java.io.Serializable;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * SQL text with the values of its placeholders, which are {@code ?} or {@code $1}. A value is never
 * read as SQL.
 *
 * <p>A value is null, a {@code Boolean}, a number, a {@code BigDecimal}, a {@code String}, a {@code
 * byte[]}, a {@code LocalDate}, {@code LocalTime}, {@code LocalDateTime} or {@code Instant}, a
 * {@code float[]}, or a collection of those.
 *
 * @param text the text
 * @param values the placeholders' values, in order
 */
public record Sql(String text, List<Object> values) implements Serializable {
  /** Copies the values, which may have nulls. */
  public Sql {
    values = Collections.unmodifiableList(new ArrayList<>(values));
  }

  /** Returns {@code text} with these values. */
  public static Sql of(String text, Object... values) {
    return new Sql(text, values == null ? Collections.singletonList(null) : Arrays.asList(values));
  }

  /** Returns a placeholder with its value. */
  public static Sql value(Object value) {
    return new Sql("?", Collections.singletonList(value));
  }

  /** Returns a quoted string, for the places that take no placeholder. */
  public static Sql literal(String text) {
    return of("'" + text.replace("'", "''") + "'");
  }

  /** Returns a quoted name, with dots between its parts. */
  public static Sql name(String... parts) {
    return join(
        ".", Stream.of(parts).map(part -> of('"' + part.replace("\"", "\"\"") + '"')).toList());
  }

  /**
   * Puts each of {@code parts} in the place of one {@code %s}. Their placeholders must all be
   * {@code ?}.
   */
  public static Sql format(String template, Sql... parts) {
    String text = String.format(template, Stream.of(parts).map(Sql::text).toArray());
    return new Sql(text, valuesOf(List.of(parts)));
  }

  /** Joins {@code parts}. Their placeholders must all be {@code ?}. */
  public static Sql join(String separator, List<Sql> parts) {
    return new Sql(
        parts.stream().map(Sql::text).collect(Collectors.joining(separator)), valuesOf(parts));
  }

  private static List<Object> valuesOf(List<Sql> parts) {
    return parts.stream().flatMap(part -> part.values.stream()).toList();
  }

  /** Returns the form for a request, or null for null. */
  static Object json(Sql sql) {
    return sql == null ? null : Json.object("text", sql.text, "values", list(sql.values));
  }

  private static List<Object> list(Collection<?> values) {
    return values.stream().map(Sql::typed).toList();
  }

  private static Object typed(Object value) {
    if (value == null) {
      return "null";
    } else if (value instanceof Boolean) {
      return Json.object("boolean", value);
    } else if (value instanceof Byte
        || value instanceof Short
        || value instanceof Integer
        || value instanceof Long) {
      return Json.object("long", value);
    } else if (value instanceof Float number) {
      return Json.object("float", Float.floatToIntBits(number));
    } else if (value instanceof Double number) {
      return Json.object("double", Double.doubleToLongBits(number));
    } else if (value instanceof BigDecimal number) {
      BigDecimal plain = number.setScale(Math.max(number.scale(), 0));
      return Json.object(
          "decimal",
          Json.object("digits", plain.unscaledValue().toString(), "scale", plain.scale()));
    } else if (value instanceof String) {
      return Json.object("text", value);
    } else if (value instanceof byte[]) {
      return Json.object("bytes", value);
    } else if (value instanceof LocalDate date) {
      return Json.object("date", date.toEpochDay());
    } else if (value instanceof LocalTime time) {
      return Json.object("time", time.toNanoOfDay());
    } else if (value instanceof LocalDateTime time) {
      return timestamp(time.toInstant(ZoneOffset.UTC), false);
    } else if (value instanceof Instant time) {
      return timestamp(time, true);
    } else if (value instanceof float[] vector) {
      return typed(IntStream.range(0, vector.length).mapToObj(i -> vector[i]).toList());
    } else if (value instanceof Collection<?> items) {
      return Json.object("list", list(items));
    }
    throw new InvalidInputException("a parameter cannot be a " + value.getClass().getName());
  }

  private static Object timestamp(Instant time, boolean isInstant) {
    return Json.object(
        "timestamp",
        Json.object(
            "seconds", time.getEpochSecond(), "nanos", time.getNano(), "is_instant", isInstant));
  }
}
