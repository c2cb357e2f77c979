package tenure.client;

import com.google.common.util.concurrent.MoreExecutors;
import com.google.common.util.concurrent.ThreadFactoryBuilder;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;

/**
 * The threads that run user code. One worker at a time is summoned, and it summons the next if more
 * is waiting. So a task that blocks holds up no other, yet a burst of short ones takes few threads.
 */
final class Workers implements Executor {
  /** For selectors' tasks, which must all run at once, and whatever else cannot wait. */
  static final Executor POOL = new Workers(Integer.MAX_VALUE);

  /** Bounded, or a blocked resource that all listeners use would cost a thread for each latch. */
  private static final Executor LISTENERS = new Workers(16);

  private static final Executor THREADS =
      Executors.newCachedThreadPool(
          new ThreadFactoryBuilder().setDaemon(true).setNameFormat("tenure-worker-%d").build());

  private final Queue<Runnable> tasks = new ArrayDeque<>();
  private int vacancies;
  private boolean summoned;

  Workers(int limit) {
    vacancies = limit;
  }

  /** Runs one member's listeners, one at a time and in order. */
  static Executor inOrder() {
    return MoreExecutors.newSequentialExecutor(LISTENERS);
  }

  @Override
  public synchronized void execute(Runnable task) {
    tasks.add(task);
    summon();
  }

  private void summon() {
    if (!summoned && vacancies > 0 && !tasks.isEmpty()) {
      THREADS.execute(this::work);
      summoned = true;
      vacancies--;
    }
  }

  private void work() {
    for (Runnable task = take(true); task != null; task = take(false)) {
      task.run();
      // A task's interruption is not meant for the next one.
      Thread.interrupted();
    }
  }

  /** Returns null to dismiss the worker. */
  private synchronized Runnable take(boolean arriving) {
    summoned &= !arriving;
    Runnable task = tasks.poll();
    if (task == null) {
      vacancies++;
    }
    summon();
    return task;
  }
}
