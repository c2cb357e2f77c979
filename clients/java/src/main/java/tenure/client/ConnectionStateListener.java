package tenure.client;

/** Hears how a client's lease stands: one call at a time, in order, on a thread that may block. */
@FunctionalInterface
public interface ConnectionStateListener {
  void stateChanged(TenureClient client, ConnectionState newState);
}
