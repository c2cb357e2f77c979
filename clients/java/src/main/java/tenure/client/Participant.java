package tenure.client;

import java.util.Objects;
import java.util.Optional;

/** A place in a queue, as anyone may see it. */
public class Participant {
  final tenure.v1.Participant wire;
  private final boolean leader;

  /** One to compare with. */
  public Participant(String id, boolean leader) {
    this(tenure.v1.Participant.newBuilder().setId(id).build(), leader);
  }

  Participant(tenure.v1.Participant wire, boolean leader) {
    this.wire = wire;
    this.leader = leader;
  }

  public String getId() {
    return wire.getId();
  }

  /** Whether it heads the queue. That never entitles anyone to act as the leader. */
  public boolean isLeader() {
    return leader;
  }

  /** Names the candidacy in a transfer or an eviction. Empty for a foreign participant. */
  public String getHandle() {
    return wire.getHandle();
  }

  /** Zero unless it leads, and for a foreign leader. */
  public long getToken() {
    return wire.getToken();
  }

  public int getPriority() {
    return wire.getPriority();
  }

  public String getValue() {
    return wire.getValue();
  }

  /** Whether it belongs to Curator, kazoo or a newer broker. */
  public boolean isForeign() {
    return wire.getForeign();
  }

  /** Why this leader has been asked to stop, if it is being waited for. */
  public Optional<Reason> getStopping() {
    return wire.getStoppingValue() == 0
        ? Optional.empty()
        : Optional.of(Reason.of(wire.getStopping()));
  }

  /** As in Curator, only the id and {@link #isLeader} count. */
  @Override
  public boolean equals(Object other) {
    return other instanceof Participant that
        && leader == that.leader
        && getId().equals(that.getId());
  }

  @Override
  public int hashCode() {
    return Objects.hash(getId(), leader);
  }

  @Override
  public String toString() {
    return "Participant{id='" + getId() + "', isLeader=" + leader + "}";
  }
}
