package tenure.client;

/** Thrown from {@link LeaderSelectorListener#stateChanged}, it interrupts the selector's task. */
public class CancelLeadershipException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public CancelLeadershipException() {}

  public CancelLeadershipException(String message) {
    super(message);
  }

  public CancelLeadershipException(String message, Throwable cause) {
    super(message, cause);
  }

  public CancelLeadershipException(Throwable cause) {
    super(cause);
  }
}
