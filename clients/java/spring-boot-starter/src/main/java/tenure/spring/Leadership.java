package tenure.spring;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.aopalliance.intercept.Joinpoint;
import org.springframework.context.SmartLifecycle;
import org.springframework.util.Assert;
import org.springframework.util.StringUtils;
import tenure.client.TenureClient;
import tenure.client.Term;

/**
 * The application's elections: one for each group that a {@link LeaderOnly} method or a role names.
 * It joins them when the other beans have started, and gives them up before those stop.
 */
public final class Leadership implements SmartLifecycle {
  /** A job's first tick would be skipped if it came before the election's result. */
  private static final long FIRST_ANSWER_SECONDS = 5;

  private static final ThreadLocal<Term> CURRENT = new ThreadLocal<>();

  private final TenureClient client;
  private final Map<String, Election> elections = new TreeMap<>();
  private boolean isRunning;

  Leadership(TenureClient client) {
    this.client = client;
  }

  /**
   * The term that this thread's {@link LeaderOnly} method holds. Do not close it.
   *
   * @throws IllegalStateException outside such a method, or if its own bean has called it
   */
  public static Term currentTerm() {
    Term term = CURRENT.get();
    Assert.state(term != null, "this thread is not in an intercepted @LeaderOnly method");
    return term;
  }

  /** Whether a job of the group would run now. It is for display: work needs {@link LeaderOnly}. */
  public boolean isLeader(String group) {
    return joined(group).isLeader();
  }

  /** If this instance leads the group, goes to the back of its queue once the work has returned. */
  public void stepDown(String group) {
    joined(group).stepDown();
  }

  @Override
  public void start() {
    CompletableFuture<Void> answered;
    synchronized (this) {
      if (isRunning) {
        return;
      }
      isRunning = true;
      answered = all(Election::start);
    }
    client.start();
    answered.completeOnTimeout(null, FIRST_ANSWER_SECONDS, TimeUnit.SECONDS).join();
  }

  @Override
  public void stop() {
    leave().join();
  }

  @Override
  public void stop(Runnable callback) {
    leave().whenComplete((none, error) -> callback.run());
  }

  @Override
  public synchronized boolean isRunning() {
    return isRunning;
  }

  /** That of Spring Integration's initiators: after the web server, and before it when stopping. */
  @Override
  public int getPhase() {
    return DEFAULT_PHASE - 1000;
  }

  /** The group's election, which is made on first use. */
  synchronized Election election(String group) {
    Assert.isTrue(StringUtils.hasText(group), "a role or a @LeaderOnly method names no group");
    Election election = elections.get(group.strip());
    if (election == null) {
      election = new Election(client, group.strip());
      elections.put(election.group, election);
      if (isRunning) {
        election.start();
      }
    }
    return election;
  }

  synchronized Collection<Election> elections() {
    return List.copyOf(elections.values());
  }

  void runIfLeader(String group, Joinpoint job) throws Throwable {
    Election election = election(group);
    Term outer = CURRENT.get();
    // A job that has begun may finish after a stop request, with all the jobs that it calls.
    boolean isNested = outer != null && outer.getGroup().equals(election.group);
    if (isNested) {
      if (outer.hasLeadership()) {
        job.proceed();
      }
      return;
    }
    Term term = election.hold();
    if (term == null) {
      return;
    }
    CURRENT.set(term);
    try {
      job.proceed();
    } finally {
      CURRENT.set(outer);
      election.release();
    }
  }

  private synchronized Election joined(String group) {
    Election election = elections.get(group);
    Assert.notNull(election, () -> "no role or @LeaderOnly method names the group " + group);
    return election;
  }

  private synchronized CompletableFuture<Void> leave() {
    isRunning = false;
    return all(Election::stop);
  }

  private CompletableFuture<Void> all(Function<Election, CompletableFuture<Void>> step) {
    return CompletableFuture.allOf(
        elections.values().stream().map(step).toArray(CompletableFuture<?>[]::new));
  }
}
