package tenure.client;

import java.time.Instant;

/**
 * A group's durable value, as anyone may look at it.
 *
 * @param token the term that saved it
 * @param savedAt by the clock of the broker that saved it
 */
public record Checkpoint(String group, String value, long token, Instant savedAt) {
  static Checkpoint of(tenure.v1.Checkpoint wire) {
    var at = Instant.ofEpochSecond(wire.getSavedAt().getSeconds(), wire.getSavedAt().getNanos());
    return new Checkpoint(wire.getGroup(), wire.getValue(), wire.getToken(), at);
  }
}
