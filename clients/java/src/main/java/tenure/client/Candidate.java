package tenure.client;

/**
 * How one stands in an election. Start from {@link #DEFAULT}.
 *
 * @param id a label, or null for the client's
 * @param priority when the lead is free, the highest takes it
 * @param preempt whether to ask a sitting leader of lower priority to stop
 * @param value up to 1,024 bytes for observers to read, such as an address
 * @param slots how many of the group's candidates may lead at a time, each in a slot of its own; or
 *     zero for an ordinary election
 */
public record Candidate(String id, int priority, boolean preempt, String value, int slots) {
  /** The client's id, priority zero, no value and no slots. */
  public static final Candidate DEFAULT = new Candidate(null, 0, false, "");

  /** Checks the lengths. */
  public Candidate {
    if (id != null) {
      Checks.name("id", id);
    }
    Checks.value(value);
    Checks.require(slots >= 0, "the number of slots cannot be " + slots);
  }

  /** A candidate without slots. */
  public Candidate(String id, int priority, boolean preempt, String value) {
    this(id, priority, preempt, value, 0);
  }

  public Candidate withId(String newId) {
    return new Candidate(newId, priority, preempt, value, slots);
  }

  public Candidate withPriority(int newPriority) {
    return new Candidate(id, newPriority, preempt, value, slots);
  }

  public Candidate withPreempt(boolean newPreempt) {
    return new Candidate(id, priority, newPreempt, value, slots);
  }

  public Candidate withValue(String newValue) {
    return new Candidate(id, priority, preempt, newValue, slots);
  }

  /** Waits, in the order of arrival, for one of the groups {@code GROUP/0} to {@code GROUP/N-1}. */
  public Candidate withSlots(int count) {
    Checks.require(count >= 1, "there must be at least one slot, not " + count);
    return new Candidate(id, priority, preempt, value, count);
  }
}
