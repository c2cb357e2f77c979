package tenure.client;

/**
 * How one stands in an election. Start from {@link #DEFAULT}.
 *
 * @param id a label, or null for the client's
 * @param priority when the lead is free, the highest takes it
 * @param preempt whether to ask a sitting leader of lower priority to stop
 * @param value up to 1,024 bytes for observers to read, such as an address
 */
public record Candidate(String id, int priority, boolean preempt, String value) {
  /** The client's id, priority zero and no value. */
  public static final Candidate DEFAULT = new Candidate(null, 0, false, "");

  /** Checks the lengths. */
  public Candidate {
    if (id != null) {
      Checks.name("id", id);
    }
    Checks.value(value);
  }

  public Candidate withId(String newId) {
    return new Candidate(newId, priority, preempt, value);
  }

  public Candidate withPriority(int newPriority) {
    return new Candidate(id, newPriority, preempt, value);
  }

  public Candidate withPreempt(boolean newPreempt) {
    return new Candidate(id, priority, newPreempt, value);
  }

  public Candidate withValue(String newValue) {
    return new Candidate(id, priority, preempt, newValue);
  }
}
