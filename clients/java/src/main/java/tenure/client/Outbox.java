package tenure.client;

import static tenure.client.Durations.NEVER;

import java.util.ArrayDeque;
import java.util.Queue;
import tenure.v1.SessionRequest;
import tenure.v1.SessionResponse;

/** What the current stream is sent and when, and whether its broker owes an answer. No I/O. */
final class Outbox {
  /**
   * What the session allows and wants to be sent.
   *
   * @param hasDeadline joins and values are sent only while the deadline is ahead (rule 6)
   * @param wantsReceipt a closing session renews after its last entries, to learn that they arrived
   */
  record Wishes(Limits limits, boolean hasDeadline, boolean wantsReceipt) {}

  /** Its answer shows that so many entries have arrived. */
  private record Renewal(long stamp, int entries) {}

  private final Queue<Renewal> unanswered = new ArrayDeque<>();
  private int entriesSinceRenewal;

  /** {@code NEVER} while a renewal is due. */
  private long renewAt = NEVER;

  /** {@code NEVER} while the broker owes no answer. */
  private long silentSince = NEVER;

  /** How many entries have not been shown to have arrived. */
  int inFlight() {
    int entries = entriesSinceRenewal;
    for (Renewal renewal : unanswered) {
      entries += renewal.entries;
    }
    return entries;
  }

  void heard(long now, SessionResponse response) {
    if (response.hasRenewed()) {
      long answered = response.getRenewed().getStamp();
      unanswered.removeIf(renewal -> Long.compareUnsigned(renewal.stamp, answered) <= 0);
    }
    silentSince = renewAt == NEVER || !unanswered.isEmpty() ? now : NEVER;
  }

  long pollTimeout(long patience) {
    return Math.min(renewAt, silentSince == NEVER ? NEVER : silentSince + patience);
  }

  /** Returns whether the broker has been silent for too long. */
  boolean handleTimeout(long now, long patience) {
    if (renewAt <= now) {
      renewAt = NEVER;
      // A stream that cannot even take the renewal is as bad as a silent one.
      silentSince = Math.min(silentSince, now);
    }
    return silentSince <= now - patience;
  }

  /** Whether {@link #pollRequest} may have something. */
  boolean hasRequest(Seats seats, Wishes wishes) {
    boolean hasEntries = !seats.leaves.isEmpty() || (wishes.hasDeadline && !seats.queue.isEmpty());
    return wantsRenewal(wishes) || (hasEntries && inFlight() < wishes.limits.window());
  }

  /** The next request, which counts as sent from now on. All resumes come first (rule 9). */
  SessionRequest pollRequest(long now, Seats seats, Wishes wishes) {
    Limits limits = wishes.limits;
    SessionRequest.Builder request = SessionRequest.newBuilder();
    seats.addResumes(request, limits.batch());
    if (request.getResumeCount() == limits.batch()) {
      return request.build();
    }
    int room = Math.min(limits.batch() - request.getResumeCount(), limits.window() - inFlight());
    while (request.getLeaveCount() < room && !seats.leaves.isEmpty()) {
      long number = seats.leaves.remove();
      SeatState seat = seats.candidacies.get(number);
      request.addLeaveBuilder().setCandidacy(number).setFailed(seat != null && seat.hasFailed);
    }
    seats.addEntries(now, request, wishes.hasDeadline ? room - request.getLeaveCount() : 0);
    entriesSinceRenewal +=
        request.getLeaveCount() + request.getJoinCount() + request.getPublishCount();
    if (wantsRenewal(wishes)) {
      unanswered.add(new Renewal(now, entriesSinceRenewal));
      entriesSinceRenewal = 0;
      renewAt = now + limits.renewEvery();
      silentSince = Math.min(silentSince, now);
      request.getRenewBuilder().setStamp(now);
    }
    return request.build();
  }

  private boolean wantsRenewal(Wishes wishes) {
    int enough = wishes.wantsReceipt ? 1 : wishes.limits.batch();
    return renewAt == NEVER || entriesSinceRenewal >= enough;
  }
}
