package tenure.client;

import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.Consumer;
import tenure.v1.SessionRequest;
import tenure.v1.Standing;

/** What waits to be sent, in order. */
final class Outbox {
  private static final int MAX_BYTES = 512 * 1024;

  /** More than an entry's framing takes. */
  private static final int ENTRY_OVERHEAD = 16;

  final Set<Candidacy> resumes = new LinkedHashSet<>();
  final Set<Candidacy> leaves = new LinkedHashSet<>();
  final Set<Candidacy> joins = new LinkedHashSet<>();
  final Set<Candidacy> publishes = new LinkedHashSet<>();

  private int room;
  private int entries;
  private int bytes;

  /** Moves as much as fits into the request, and returns the number of entries. */
  int fill(SessionRequest.Builder request, int room, boolean mayJoin, Consumer<Candidacy> onJoin) {
    this.room = room;
    entries = 0;
    bytes = 0;
    drain(
        resumes,
        each -> {
          leaves.remove(each);
          request.addResumeBuilder().setJoin(each.join).setStanding(standing(each));
        });
    drain(leaves, each -> request.addLeaveBuilder().setCandidacy(each.join.getCandidacy()));
    if (mayJoin) {
      drain(joins, onJoin.andThen(each -> request.addJoin(each.join)));
    }
    drain(
        publishes,
        each ->
            request
                .addPublishBuilder()
                .setCandidacy(each.join.getCandidacy())
                .setValue(each.join.getValue()));
    return entries;
  }

  private void drain(Set<Candidacy> queue, Consumer<Candidacy> add) {
    for (Iterator<Candidacy> waiting = queue.iterator(); waiting.hasNext(); entries++) {
      Candidacy candidacy = waiting.next();
      bytes += ENTRY_OVERHEAD + candidacy.join.getSerializedSize();
      if (entries == room || bytes > MAX_BYTES) {
        return;
      }
      waiting.remove();
      add.accept(candidacy);
    }
  }

  private static Standing standing(Candidacy candidacy) {
    if (candidacy.left) {
      return Standing.STANDING_ENDED;
    }
    return candidacy.token == 0 ? Standing.STANDING_WAITING : Standing.STANDING_LEADING;
  }
}
