package tenure.client;

import java.util.Objects;
import java.util.OptionalInt;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import tenure.client.SeatState.Mode;
import tenure.v1.Join;

/** The user's side of a seat of the session's. A selector takes a new one for each term. */
final class Seat {
  final TenureClient client;
  volatile Join join;

  /** The latest seat's key, or zero. The connection's lock guards this and {@link #gone}. */
  long key;

  /** Completes when the broker has freed the latest seat's place. */
  CompletableFuture<Void> gone = CompletableFuture.completedFuture(null);

  /** The latest term's slot, if the candidate has slots. */
  OptionalInt slot = OptionalInt.empty();

  private final Connection connection;

  Seat(TenureClient client, String group, Candidate candidate) {
    this(client, join(client, group, candidate));
  }

  Seat(TenureClient client, Join join) {
    this.client = client;
    this.join = join;
    connection = client.connection;
  }

  static Join join(TenureClient client, String group, Candidate candidate) {
    Join.Builder join =
        Join.newBuilder()
            .setGroup(Checks.name("group", group))
            .setId(Objects.requireNonNullElse(candidate.id(), client.getId()))
            .setPriority(candidate.priority())
            .setPreempt(candidate.preempt())
            .setValue(candidate.value());
    if (candidate.slots() > 0) {
      join.getMembershipBuilder().setCount(candidate.slots()).setSlots(true);
    }
    return join.build();
  }

  /** Call it under the connection's lock. The owner hears the notices under that lock too. */
  void enter(Mode mode, Consumer<Notice> owner) {
    // It is filed under zero until it has a key, so that a failure on the way reaches it too.
    listen(0, owner);
    connection.with(
        now -> {
          key = connection.session.enter(now, join, mode);
          connection.seats.put(key, connection.seats.remove(0L));
        });
    connection.discovery.discover();
  }

  /** Takes up the session's seat that has this key. */
  void listen(long taken, Consumer<Notice> owner) {
    CompletableFuture<Void> freed = new CompletableFuture<>();
    gone = freed;
    key = taken;
    connection.seats.put(
        taken,
        notice -> {
          switch (notice.kind()) {
            case GONE -> freed.complete(null);
            case SLOT -> slot = OptionalInt.of(notice.shard());
            default -> owner.accept(notice);
          }
        });
  }

  void resign() {
    connection.with(now -> connection.session.resign(now, key));
  }

  void publish(String value) {
    Checks.value(value);
    synchronized (connection) {
      join = join.toBuilder().setValue(value).build();
      connection.with(now -> connection.session.publish(now, key, value));
    }
  }
}
