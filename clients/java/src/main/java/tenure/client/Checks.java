package tenure.client;

import java.nio.charset.StandardCharsets;

/** Checks of arguments. */
final class Checks {
  private Checks() {}

  static void require(boolean condition, String message) {
    if (!condition) {
      throw new IllegalArgumentException(message);
    }
  }

  static String name(String what, String text) {
    return length(what, text, 255);
  }

  static String value(String text) {
    return length("value", text, 1024);
  }

  /** The broker checks all else, but an oversized field would end the stream that all share. */
  private static String length(String what, String text, int limit) {
    int bytes = text.getBytes(StandardCharsets.UTF_8).length;
    if (bytes > limit) {
      throw new IllegalArgumentException(
          "the " + what + " has " + bytes + " bytes, and the limit is " + limit);
    }
    return text;
  }
}
