package tenure.client;

/** A group's state. It is for finding the leader, and never entitles anyone to act as one. */
public sealed interface Observation {
  /** The head of the queue, which may not have heard yet, or may have died within its lease. */
  record Led(Participant leader) implements Observation {
    /** Another term or value makes another observation, although the participants are equal. */
    @Override
    public boolean equals(Object other) {
      return other instanceof Led that && leader.wire.equals(that.leader.wire);
    }

    @Override
    public int hashCode() {
      return leader.wire.hashCode();
    }
  }

  /** Nobody is in the group. */
  record Vacant() implements Observation {}

  /** No broker in reach can see the group. */
  record Unknown() implements Observation {}
}
