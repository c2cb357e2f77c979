package tenure.client;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import java.io.EOFException;
import java.nio.channels.spi.AbstractInterruptibleChannel;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * What the conformance suite's driver does not reach. tests/suites/packages runs it with a broker.
 */
@Timeout(value = 30, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class BrokerIT {
  private final TenureClient client = TenureClient.builder().id("client").build();
  private final BlockingQueue<String> heard = new LinkedBlockingQueue<>();
  private final LeaderLatchListener listener =
      new LeaderLatchListener() {
        @Override
        public void isLeader() {
          heard.add("isLeader");
        }

        @Override
        public void notLeader() {
          heard.add("notLeader");
        }
      };

  @AfterEach
  void close() {
    client.close();
  }

  /** G3. */
  @Test
  void latchSpeaksCuratorsVocabulary() throws Exception {
    LeaderLatch latch = new LeaderLatch(client, "curator", "first");
    latch.addListener(listener, ForkJoinPool.commonPool());
    assertFalse(latch.getLeader().isLeader());
    latch.start();
    assertThrows(IllegalStateException.class, latch::start);
    latch.await();
    assertEquals(latch.getId(), latch.getLeader().getId());
    assertEquals(List.of(latch.getLeader()), latch.getParticipants());

    latch.close();
    assertEquals(List.of("isLeader", "notLeader"), List.of(heard.take(), heard.take()));
    assertEquals(LeaderLatch.State.CLOSED, latch.getState());
    assertThrows(EOFException.class, latch::await);
  }

  /** G1: interrupting a thread closes its channel, and waits for as long as that takes. */
  @Test
  void taskThatIsSlowToInterruptHoldsUpNothingElse() throws Exception {
    CompletableFuture<Void> diskIsBack = new CompletableFuture<>();
    class SlowDisk extends AbstractInterruptibleChannel {
      void write() {
        begin();
        heard.add("writing");
        diskIsBack.join();
      }

      @Override
      protected void implCloseChannel() {
        heard.add("closing");
        diskIsBack.join();
      }
    }

    LeaderSelector selector = new LeaderSelector(client, "slow", term -> new SlowDisk().write());
    selector.start();
    assertEquals("writing", heard.take());
    selector.interruptLeadership();
    assertEquals("closing", heard.take());
    try (Term other = client.lead("beside-slow")) {
      assertTrue(other.hasLeadership());
    }
    diskIsBack.complete(null);
  }

  @Test
  void silentCloseTellsNobody() throws Exception {
    LeaderLatch latch = new LeaderLatch(client, "silent");
    latch.addListener(listener);
    latch.start();
    latch.await();
    latch.close(LeaderLatch.CloseMode.SILENT);
    latch.closeAsync().get();
    assertEquals(List.of("isLeader"), List.copyOf(heard));
  }

  /** G1, G2. */
  @Test
  void termThatIsAskedToStopHoldsUntilItIsClosed() throws Exception {
    LeaderLatch successor =
        new LeaderLatch(client, "held", Candidate.DEFAULT.withPriority(1).withPreempt(true));
    Term term = client.lead("held");
    successor.start();
    assertEquals(Reason.PREEMPTED, term.awaitStop());
    assertTrue(client.checkToken("held", term.getToken()));
    assertEquals(Optional.of(Reason.PREEMPTED), client.getLeader("held").getStopping());
    assertTrue(term.hasLeadership() && !successor.hasLeadership());
    term.close();
    assertFalse(term.hasLeadership());
    successor.await();
    assertTrue(successor.getToken().getAsLong() > term.getToken());
  }

  /** G9. */
  @Test
  void plannedMoveWaitsForListenerOnItsOwnExecutor() throws Exception {
    BlockingQueue<Runnable> executor = new LinkedBlockingQueue<>();
    LeaderLatch latch = new LeaderLatch(client, "executor");
    latch.addListener(listener, executor::add);
    latch.start();
    executor.take().run();
    LeaderLatch successor =
        new LeaderLatch(client, "executor", Candidate.DEFAULT.withPriority(1).withPreempt(true));
    successor.start();
    assertFalse(successor.await(3, SECONDS), "three stop margins have passed");
    assertFalse(latch.hasLeadership());
    executor.take().run();
    assertEquals(List.of("isLeader", "notLeader"), List.copyOf(heard));
    assertTrue(successor.await(5, SECONDS), "the stop grace was waited out");
  }

  /** G9. */
  @Test
  void workMayCloseItsOwnLatchAndClientAndThrow() throws Exception {
    LeaderLatch latch = new LeaderLatch(client, "own-latch");
    latch.start();
    latch.await();
    LeaderLatch.Work<Exception> work =
        term -> {
          latch.close();
          client.close();
          assertEquals(Reason.RESIGNED, term.awaitStop());
          assertFalse(latch.runIfLeader(inner -> heard.add("ran")));
          assertTrue(term.hasLeadership() && client.checkToken("own-latch", term.getToken()));
          throw new EOFException();
        };
    assertThrows(EOFException.class, () -> latch.runIfLeader(work));
    client.close();
    try (TenureClient other = TenureClient.builder().build()) {
      assertEquals(List.of(), other.getParticipants("own-latch"));
    }
  }

  /** G8. */
  @Test
  void interruptedWaitGivesUpItsPlace() throws Exception {
    Term term = client.lead("patience");
    Thread.currentThread().interrupt();
    assertThrows(InterruptedException.class, () -> client.lead("patience"));
    term.close();
    Term third = client.lead("patience", Candidate.DEFAULT.withId("third"));
    assertEquals(
        List.of("third"),
        client.getParticipants("patience").stream().map(Participant::getId).toList());
    third.close();
  }

  /** G2. */
  @Test
  void selectorIsInterruptedAndQueuesAgainOnRequest() throws Exception {
    BlockingQueue<Term> terms = new LinkedBlockingQueue<>();
    LeaderSelector selector =
        new LeaderSelector(
            client,
            "again",
            term -> {
              terms.add(term);
              SECONDS.sleep(60);
            });
    selector.setId("renamed");
    selector.start();
    Term first = terms.take();
    assertFalse(selector.requeue());
    selector.interruptLeadership();
    while (!selector.requeue()) {
      Thread.yield();
    }
    assertTrue(terms.take().getToken() > first.getToken());
    first.close();
    assertEquals("renamed", selector.getLeader().getId());
    assertTrue(selector.hasLeadership());
  }

  @Test
  void taskMayCloseItsOwnClient() throws Exception {
    CompletableFuture<Term> returned = new CompletableFuture<>();
    new LeaderSelector(
            client,
            "own",
            term -> {
              client.close();
              returned.complete(term);
            })
        .start();
    Term term = returned.get();
    client.close();
    assertFalse(term.hasLeadership());
    term.close();
    assertEquals(
        Status.Code.CANCELLED,
        assertThrows(TenureException.class, () -> client.lead("own")).getCode());
  }

  /** G1, G3. */
  @Test
  void failureInTheSessionEndsEveryTermAndFailsTheClient() throws Exception {
    LeaderLatch latch = new LeaderLatch(client, "broken-latch");
    latch.addListener(listener);
    latch.start();
    assertEquals("isLeader", heard.take());
    Term term = client.lead("broken");
    client.connection.with(
        now -> {
          throw new OutOfMemoryError();
        });
    assertEquals(Reason.EXPIRED, term.awaitStop());
    assertEquals("notLeader", heard.take());
    assertFalse(term.hasLeadership());
    assertEquals(Status.Code.INTERNAL, assertThrows(TenureException.class, latch::await).getCode());
    assertThrows(TenureException.class, () -> client.lead("afterwards"));
    term.close();
  }

  /** G10: a selector's stop signal is an interrupt. */
  @Test
  void interruptedTaskStillSaves() throws Exception {
    LeaderSelector selector =
        new LeaderSelector(
            client,
            "interrupted-save",
            term -> {
              Thread.currentThread().interrupt();
              term.save("last");
              heard.add(term.getCheckpoint().orElse("none") + " " + Thread.interrupted());
            });
    selector.start();
    assertEquals("last true", heard.take());
  }

  @Test
  void latchKnowsItsSlot() throws Exception {
    Candidate oneOfTwo = Candidate.DEFAULT.withSlots(2);
    Term first = client.tryLead("slots", oneOfTwo, Duration.ZERO).orElseThrow();
    LeaderLatch latch = new LeaderLatch(client, "slots", oneOfTwo);
    latch.start();
    latch.await();
    assertEquals(OptionalInt.of(1 - first.getSlot().orElseThrow()), latch.getSlot());
    assertEquals(Optional.empty(), client.tryLead("slots", oneOfTwo, Duration.ZERO));
    latch.close();
    assertEquals(OptionalInt.empty(), latch.getSlot());
    first.close();
  }

  @Test
  void refusalReachesWhoeverWaitsForTerm() {
    assertEquals(
        Status.Code.PERMISSION_DENIED,
        assertThrows(TenureException.class, () -> client.lead("/unshared")).getCode());
  }
}
