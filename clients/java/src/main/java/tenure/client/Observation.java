package tenure.client;

/** A group's state. It is for finding the leader, and never entitles anyone to act as one. */
public sealed interface Observation {
  /** The head of the queue, which may not have heard yet, or may have died within its lease. */
  record Led(Participant leader) implements Observation {}

  /** Nobody is in the group. */
  record Vacant() implements Observation {}

  /** No broker in reach can see the group. */
  record Unknown() implements Observation {}
}
