package tenure.client;

/**
 * A group in a listing.
 *
 * @param candidates the length of the queue, with the leader
 */
public record Group(String name, Participant leader, int candidates) {}
