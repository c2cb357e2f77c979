package tenure.client;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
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
}
