package tenure.client;

import static tenure.client.ConnectionState.CONNECTED;
import static tenure.client.ConnectionState.LOST;
import static tenure.client.ConnectionState.RECONNECTED;
import static tenure.client.ConnectionState.SUSPENDED;

import java.util.concurrent.CompletableFuture;

/** Tells listeners how the session's lease stands. It lives as long as its client. */
final class ConnectionStates extends Member {
  final Subscribers<ConnectionStateListener> listeners = new Subscribers<>();

  /** Null until the first lease. */
  private ConnectionState state;

  ConnectionStates(TenureClient client) {
    super(client);
  }

  /** Call it under the connection's lock, whenever the session may have changed. */
  void update(Session session) {
    if (isClosing() || !session.hasHadLease && state == null) {
      return;
    }
    boolean isRenewed = session.deadline != 0 && !session.isWithinMargin;
    if (state == null) {
      change(CONNECTED);
    }
    if (isRenewed != state.isConnected()) {
      change(isRenewed ? RECONNECTED : SUSPENDED);
    }
    if (session.deadline == 0 && state != LOST) {
      change(LOST);
    }
  }

  @Override
  CompletableFuture<Void> withdraw() {
    return CompletableFuture.completedFuture(null);
  }

  @Override
  CompletableFuture<Void> settled() {
    return CompletableFuture.completedFuture(null);
  }

  private void change(ConnectionState next) {
    state = next;
    listeners.tell(this, listener -> listener.stateChanged(client, next));
  }
}
