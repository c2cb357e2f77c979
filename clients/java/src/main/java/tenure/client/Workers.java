package tenure.client;

import com.google.common.util.concurrent.MoreExecutors;
import com.google.common.util.concurrent.ThreadFactoryBuilder;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * The threads that run user code. One worker at a time is summoned, and it summons the next if more
 * is waiting. So a task that blocks holds up no other, yet a burst of short ones takes few threads.
 */
final class Workers implements Executor {
  static final Executor POOL = new Workers();

  private final Executor threads =
      Executors.newCachedThreadPool(
          new ThreadFactoryBuilder().setDaemon(true).setNameFormat("tenure-worker-%d").build());
  private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
  private final AtomicBoolean summoned = new AtomicBoolean();

  private Workers() {}

  /** Runs tasks on the pool one at a time, in order. */
  static Executor inOrder() {
    return MoreExecutors.newSequentialExecutor(POOL);
  }

  @Override
  public void execute(Runnable task) {
    tasks.add(task);
    summon();
  }

  private void summon() {
    if (!tasks.isEmpty() && summoned.compareAndSet(false, true)) {
      threads.execute(this::work);
    }
  }

  private void work() {
    summoned.set(false);
    for (Runnable task = tasks.poll(); task != null; task = tasks.poll()) {
      summon();
      task.run();
      // A task's interruption is not meant for the next one.
      Thread.interrupted();
    }
  }
}
