import java.util.Map;
import java.util.concurrent.TimeUnit;
import tenure.client.LeaderLatchListener;
import tenure.client.LeaderObserver;
import tenure.client.LeaderSelectorListener;
import tenure.client.LeaderSpread;
import tenure.client.Observation;
import tenure.client.Overview;
import tenure.client.Participant;
import tenure.client.Reason;
import tenure.client.TenureException;
import tenure.client.Term;

/** The user code that the line protocol prescribes. */
final class Listeners {
  private Listeners() {}

  static void save(Term term, String value) {
    term.save(value.equals("-") ? "" : value);
    Output.print("saved", term.getGroup(), term.getToken(), value);
  }

  private static void reporting(Term term, Runnable call) {
    try {
      call.run();
    } catch (TenureException e) {
      Output.error(term.getGroup(), e);
    }
  }

  private static void restore(Term term) {
    Output.print("restored", term.getGroup(), term.getToken(), term.getCheckpoint().orElse("none"));
  }

  record Latch(String group, String callback) implements LeaderLatchListener {
    @Override
    public void waiting() {
      report("waiting", group);
    }

    @Override
    public void isLeader(long token) {
      report("elected", group, token);
    }

    @Override
    public void notLeader(long token, Reason reason) {
      report("lost", group, token, reason);
    }

    @Override
    public void failed(TenureException error) {
      Output.error(group, error);
    }

    private void report(Object... fields) {
      Output.print(fields);
      if (callback.equals("throw")) {
        throw new IllegalStateException("asked to throw");
      }
      if (callback.startsWith("slow:")) {
        try {
          Thread.sleep(Long.parseLong(callback.substring("slow:".length())));
        } catch (InterruptedException e) {
          throw new IllegalStateException("a listener was interrupted", e);
        }
      }
    }
  }

  record Task(String name, Map<String, String> options, Map<String, Term> terms)
      implements LeaderSelectorListener, LeaderSpread.Listener {
    @Override
    public void takeLeadership(Term term, int shard) throws InterruptedException {
      takeLeadership(term);
    }

    @Override
    public void takeLeadership(Term term) throws InterruptedException {
      begin(term, "elected");
      try {
        TimeUnit.MILLISECONDS.sleep(millis("hold", Long.MAX_VALUE));
      } catch (InterruptedException stop) {
        Output.print("stopping", term.getGroup(), term.getToken(), term.getStopReason().get());
      }
      finish(term, "lost");
      if (options.containsKey("fail")) {
        throw new IllegalStateException("asked to fail");
      }
    }

    @Override
    public void failed(TenureException error) {
      Output.error(name, error);
    }

    /** The same task on a thread of the caller's, which is not interrupted. */
    void hold(Term term, String began, String ended) throws InterruptedException {
      begin(term, began);
      if (term.awaitStop(millis("hold", Long.MAX_VALUE), TimeUnit.MILLISECONDS)) {
        Output.print("stopping", term.getGroup(), term.getToken(), term.getStopReason().get());
      }
      finish(term, ended);
    }

    private void begin(Term term, String event) {
      terms.put(term.getSlot().isPresent() ? name : term.getGroup(), term);
      term.getSlot().ifPresent(slot -> Output.print("slot", term.getGroup(), slot));
      Output.print(event, term.getGroup(), term.getToken());
      if (options.containsKey("restore")) {
        reporting(term, () -> restore(term));
      }
    }

    private void finish(Term term, String event) throws InterruptedException {
      linger();
      if (options.containsKey("finally")) {
        reporting(term, () -> save(term, options.get("finally")));
      }
      Reason own = term.hasLeadership() ? Reason.RESIGNED : Reason.EXPIRED;
      Output.print(event, term.getGroup(), term.getToken(), term.getStopReason().orElse(own));
    }

    private void linger() throws InterruptedException {
      long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis("linger", 0));
      try {
        TimeUnit.NANOSECONDS.sleep(end - System.nanoTime());
      } catch (InterruptedException stop) {
        // A term interrupts only once.
        TimeUnit.NANOSECONDS.sleep(end - System.nanoTime());
      }
    }

    private long millis(String option, long otherwise) {
      return options.containsKey(option) ? Long.parseLong(options.get(option)) : otherwise;
    }
  }

  record Prefix(String prefix) implements LeaderObserver.PrefixListener {
    @Override
    public void observed(Overview overview) {
      if (overview instanceof Overview.Complete complete) {
        complete.groups().forEach((group, state) -> new Observer(group).observed(state));
        Output.print("overview", prefix, "complete", complete.groups().size());
      } else if (overview instanceof Overview.Changed changed) {
        changed.groups().forEach((group, state) -> new Observer(group).observed(state));
      } else {
        Output.print("overview", prefix, "unknown");
      }
    }

    @Override
    public void failed(TenureException error) {
      Output.error(prefix, error);
    }
  }

  record Observer(String group) implements LeaderObserver.Listener {
    @Override
    public void observed(Observation observation) {
      if (observation instanceof Observation.Led led) {
        Participant leader = led.leader();
        Output.print(
            "observed", group, "led", leader.getId(), leader.getToken(), leader.getValue());
      } else {
        boolean vacant = observation instanceof Observation.Vacant;
        Output.print("observed", group, vacant ? "vacant" : "unknown");
      }
    }

    @Override
    public void failed(TenureException error) {
      Output.error(group, error);
    }
  }
}
