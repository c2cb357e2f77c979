package tenure.client;

/** The client's log, {@code tenure.client} in {@link System.Logger}. */
final class Log {
  private Log() {}

  static void stillTrying(TenureException cause) {
    warn(cause.getMessage() + " (still trying)", null);
  }

  /** Code that only polls learns of a final refusal in no other way, so this is an error. */
  static void stopped(String what, Seat seat, TenureException cause) {
    String who = "the " + what + " of " + seat.join.getGroup();
    log(System.Logger.Level.ERROR, who + " has stopped for good: " + cause.getMessage(), null);
  }

  static void warn(String message, Throwable cause) {
    log(System.Logger.Level.WARNING, message, cause);
  }

  /** A log handler is user code, and may block. */
  private static void log(System.Logger.Level level, String message, Throwable cause) {
    Workers.POOL.execute(() -> System.getLogger("tenure.client").log(level, message, cause));
  }
}
