package tenure.client;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

class WorkersTest {
  @Test
  void tasksThatBlockHoldUpNoOther() throws InterruptedException {
    CountDownLatch running = new CountDownLatch(50);
    CompletableFuture<Void> release = new CompletableFuture<>();
    for (int i = 0; i < 50; i++) {
      Workers.POOL.execute(
          () -> {
            running.countDown();
            release.join();
          });
    }
    try {
      assertTrue(running.await(30, TimeUnit.SECONDS));
    } finally {
      release.complete(null);
    }
  }

  @Test
  void taskOutlastsShortageOfThreads() throws InterruptedException {
    AtomicInteger tries = new AtomicInteger();
    Workers workers =
        new Workers(
            1,
            task -> {
              if (tries.incrementAndGet() == 1) {
                throw new OutOfMemoryError("unable to create native thread");
              }
              new Thread(task).start();
            });
    CountDownLatch done = new CountDownLatch(1);
    workers.execute(done::countDown);
    workers.summon();
    assertTrue(done.await(30, TimeUnit.SECONDS));
  }

  @Test
  void tasksBeyondTheLimitWaitTheirTurn() throws InterruptedException {
    Workers workers = new Workers(2, task -> new Thread(task).start());
    AtomicInteger running = new AtomicInteger();
    AtomicInteger most = new AtomicInteger();
    CountDownLatch done = new CountDownLatch(100);
    for (int i = 0; i < 100; i++) {
      workers.execute(
          () -> {
            most.accumulateAndGet(running.incrementAndGet(), Math::max);
            LockSupport.parkNanos(1_000_000);
            running.decrementAndGet();
            done.countDown();
          });
    }
    assertTrue(done.await(30, TimeUnit.SECONDS));
    assertTrue(most.get() <= 2, most + " ran at once");
  }
}
