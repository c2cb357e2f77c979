package tenure.client;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** What code written for Curator relies on. tests/suites/packages runs it with a broker. */
@Timeout(value = 30, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class CuratorIT {
  private final TenureClient client = TenureClient.builder().id("client").build();
  private final BlockingQueue<String> heard = new LinkedBlockingQueue<>();
  private final ExecutorService executor =
      Executors.newSingleThreadExecutor(task -> new Thread(task, "mine"));

  /** Says on which thread it works, and goes on until it is interrupted. */
  private class Worker extends LeaderSelectorListenerAdapter {
    @Override
    public void takeLeadership(TenureClient given) throws InterruptedException {
      heard.add(Thread.currentThread().getName());
      try {
        Thread.currentThread().join();
      } finally {
        heard.add("stopped");
      }
    }

    @Override
    public void failed(TenureException error) {
      heard.add(error.getMessage());
    }
  }

  @AfterEach
  void close() {
    client.close();
    executor.shutdownNow();
  }

  /** G9. */
  @Test
  void selectorClosesUnderLockThatItsTaskNeedsAndKeepsTheTerm() throws Exception {
    Object lock = new Object();
    LeaderSelectorListener task =
        term -> {
          heard.add("began");
          synchronized (lock) {
            heard.add("ended");
          }
        };
    LeaderSelector selector = new LeaderSelector(client, "locked-selector", task);
    LeaderLatch successor = new LeaderLatch(client, "locked-selector");
    synchronized (lock) {
      selector.start();
      assertEquals("began", heard.take());
      successor.start();
      selector.close();
      assertFalse(successor.await(1, SECONDS));
    }
    successor.await();
    assertEquals("ended", heard.poll());
  }

  @Test
  void latchClosesWithoutWaitingForItsListener() throws Exception {
    Semaphore closed = new Semaphore(0);
    LeaderLatch latch = new LeaderLatch(client, "locked-latch");
    latch.addListener(
        new LeaderLatchListener() {
          @Override
          public void notLeader() {
            closed.acquireUninterruptibly();
          }
        });
    latch.start();
    latch.await();
    latch.close();
    CompletableFuture<Void> settled = latch.closeAsync();
    assertFalse(latch.hasLeadership());
    client.lead("locked-latch").close();
    assertFalse(settled.isDone(), "close has waited out its limit");
    closed.release();
    settled.get();
  }

  /** G4. */
  @Test
  void selectorsThatRequeueTakeTurns() throws Exception {
    Term first = client.lead("turns");
    for (String id : List.of("a", "b", "c")) {
      LeaderSelector selector = new LeaderSelector(client, "turns", term -> takeTurn(id));
      selector.setId(id);
      selector.autoRequeue();
      selector.start();
      awaitParticipant("turns", id);
    }
    first.close();
    List<String> turns = new ArrayList<>();
    while (turns.size() < 6) {
      turns.add(heard.take());
    }
    assertEquals(List.of("a", "b", "c", "a", "b", "c"), turns);
  }

  @Test
  void participantsCompareByIdAndLead() throws Exception {
    LeaderLatch latch = new LeaderLatch(client, "compared", "a");
    assertEquals(new Participant("", false), latch.getLeader());
    latch.start();
    latch.await();
    new LeaderLatch(client, "compared", "b").start();
    awaitParticipant("compared", "b");
    assertEquals(
        List.of(new Participant("a", true), new Participant("b", false)), latch.getParticipants());
  }

  @Test
  void latchMayHaveCuratorsEmptyId() throws Exception {
    LeaderLatch latch = new LeaderLatch(client, "nameless", "");
    latch.start();
    latch.await();
    assertEquals(new Participant(latch.getId(), true), latch.getLeader());
  }

  @Test
  void selectorJoinsOnlyOnceItsExecutorHasThreadForIt() throws Exception {
    CompletableFuture<Void> free = new CompletableFuture<>();
    executor.execute(free::join);
    LeaderSelector selector = new LeaderSelector(client, "busy", executor, new Worker());
    selector.autoRequeue();
    selector.start();
    client.lead("busy").close();
    free.complete(null);
    assertEquals("mine", heard.take());
    long token = selector.getTerm().orElseThrow().getToken();
    selector.interruptLeadership();
    assertEquals(List.of("stopped", "mine"), List.of(heard.take(), heard.take()));
    assertTrue(selector.getTerm().orElseThrow().getToken() > token);
    selector.close();
    assertEquals("free", executor.submit(() -> "free").get());
  }

  /** G8. */
  @Test
  void executorThatShutsDownTakesItsSelectorOutOfTheQueue() throws Exception {
    Term leader = client.lead("shut-down");
    LeaderSelector selector = new LeaderSelector(client, "shut-down", executor, new Worker());
    selector.setId("waiter");
    selector.autoRequeue();
    selector.start();
    awaitParticipant("shut-down", "waiter");
    executor.shutdownNow();
    assertEquals("its executor takes no more tasks", heard.take());
    leader.close();
    client.lead("shut-down").close();
    LeaderSelector late = new LeaderSelector(client, "shut-down", executor, new Worker());
    assertThrows(IllegalStateException.class, late::start);
  }

  @Test
  void cancellingInStateChangedInterruptsTheTask() throws Exception {
    CompletableFuture<Void> leads = new CompletableFuture<>();
    Worker worker =
        new Worker() {
          @Override
          public void stateChanged(TenureClient given, ConnectionState state) {
            leads.join();
            heard.add(state.name());
            throw new CancelLeadershipException();
          }
        };
    new LeaderSelector(client, "cancelled", executor, worker).start();
    assertEquals("mine", heard.take());
    leads.complete(null);
    assertEquals(List.of("CONNECTED", "stopped"), List.of(heard.take(), heard.take()));
  }

  @Test
  void pathThatIsNotSharedNamesTheFlag() throws Exception {
    new LeaderSelector(client, "/other/path", new Worker()).start();
    String message = heard.take();
    assertTrue(message.contains("--share"), message);
  }

  /** A turn ends only when the last holder is back in the queue, which fixes the order. */
  private void takeTurn(String id) {
    List.of("a", "b", "c").forEach(each -> awaitParticipant("turns", each));
    heard.add(id);
  }

  private void awaitParticipant(String group, String id) {
    while (client.getParticipants(group).stream().noneMatch(it -> it.getId().equals(id))
        && !client.isClosing) {
      Thread.yield();
    }
  }
}
