package tenure.client;

/**
 * How a client's lease stands, in Curator's words. A move to another broker that succeeds in time
 * puts no term at risk, and is no change of state.
 */
public enum ConnectionState {
  /** The client holds its first lease. */
  CONNECTED,
  /** Renewals have failed until the stop margin began, and all work has been told to stop. */
  SUSPENDED,
  /** The lease is being renewed again. */
  RECONNECTED,
  /** The lease has run out, and every term with it. */
  LOST,
  /** Never reported. It exists so that code written for Curator compiles. */
  READ_ONLY;

  public boolean isConnected() {
    return this != SUSPENDED && this != LOST;
  }
}
