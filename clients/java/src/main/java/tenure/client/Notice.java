package tenure.client;

/** News of a seat. Each term brings ELECTED, STOP and LOST, once each and in that order. */
record Notice(
    long key,
    Kind kind,
    long token,
    Reason reason,
    TenureException cause,
    long offered,
    int shard) {
  enum Kind {
    WAITING,
    /** This member of a spread stands for the shard, with the new seat whose key is offered. */
    OFFERED,
    /** The term that the next notice announces is that of the slot with the shard's number. */
    SLOT,
    /** It has the token. */
    ELECTED,
    /** The work must stop, and a latch says "no" from now on. It has the token and the reason. */
    STOP,
    /** The term is no longer valid. */
    LOST,
    /** Log the cause: a group refuses the client for now. */
    WARN,
    /** The seat will not join again. The cause is {@code CLOSED} if nothing went wrong. */
    DISMISSED,
    /** No broker holds a place for the seat, as far as will be known. It is the last notice. */
    GONE
  }

  Notice(long key, Kind kind, TenureException cause) {
    this(key, kind, 0, null, cause, 0, 0);
  }

  static Notice elected(long key, long token) {
    return new Notice(key, Kind.ELECTED, token, null, null, 0, 0);
  }

  static Notice stop(long key, long token, Reason reason) {
    return new Notice(key, Kind.STOP, token, reason, null, 0, 0);
  }

  static Notice offered(long key, long offered, int shard) {
    return new Notice(key, Kind.OFFERED, 0, null, null, offered, shard);
  }

  static Notice slot(long key, int slot) {
    return new Notice(key, Kind.SLOT, 0, null, null, 0, slot);
  }
}
