package tenure.client;

/** Why a term ends. */
public enum Reason {
  /** Its owner closed it. */
  RESIGNED,
  /** The lease ran out, or is about to. */
  EXPIRED,
  /** Its node is gone from the store. */
  REMOVED,
  /** An operator transferred the lead. */
  TRANSFERRED,
  /** An operator evicted it. It does not join again. */
  EVICTED,
  /** A candidate of higher priority takes over. */
  PREEMPTED,
  /** Its shard or slot goes to another member of the set. */
  REBALANCED,
  /** The broker does not accept it. It joins again only if the cause may pass. */
  REFUSED,
  /** A reason that is newer than this client. */
  UNSPECIFIED;

  static Reason of(tenure.v1.Reason reason) {
    return reason == tenure.v1.Reason.UNRECOGNIZED
        ? UNSPECIFIED
        : valueOf(reason.name().substring("REASON_".length()));
  }
}
