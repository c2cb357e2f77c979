package tenure.client;

import io.grpc.Status;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import tenure.v1.GetCheckpointRequest;
import tenure.v1.SaveCheckpointRequest;

/** Reads and saves checkpoints for one client. */
final class Checkpoints {
  private static final long RETRY_PAUSE = 100 * Durations.MILLISECOND;

  private final Lookups lookups;

  /** Numbers the saves, so that the broker can drop one that a later save has overtaken. */
  private final AtomicLong lastSequence = new AtomicLong();

  Checkpoints(Lookups lookups) {
    this.lookups = lookups;
  }

  /** With the token zero, this is a plain lookup. */
  Optional<Checkpoint> lookUp(String group, long token) {
    var request = GetCheckpointRequest.newBuilder().setGroup(group).setToken(token).build();
    var response = lookups.ask(null, stub -> stub.getCheckpoint(request));
    return response.hasCheckpoint()
        ? Optional.of(Checkpoint.of(response.getCheckpoint()))
        : Optional.empty();
  }

  Optional<String> read(Term term) {
    return whileValid(term, () -> lookUp(term.getGroup(), term.getToken())).map(Checkpoint::value);
  }

  void save(Term term, String value) {
    var request =
        SaveCheckpointRequest.newBuilder()
            .setGroup(term.getGroup())
            .setToken(term.getToken())
            .setValue(value)
            .setSequence(lastSequence.incrementAndGet())
            .build();
    whileValid(term, () -> lookups.ask(null, stub -> stub.saveCheckpoint(request)));
  }

  /**
   * A task's stop signal is an interrupt, which would cancel a call on its own thread and lose its
   * last save. So a worker makes the call, and only the end of the term interrupts that.
   */
  private static <R> R whileValid(Term term, Supplier<R> call) {
    CompletableFuture<R> answer = new CompletableFuture<>();
    if (term.hasLeadership()) {
      FutureTask<Void> attempts = new FutureTask<>(() -> repeat(call, answer), null);
      Workers.POOL.execute(attempts);
      CompletableFuture.anyOf(answer, term.over).exceptionally(error -> null).join();
      if (!answer.isDone()) {
        answer.completeExceptionally(isOver(term));
        attempts.cancel(true);
      }
    } else {
      answer.completeExceptionally(isOver(term));
    }
    Throwable error = answer.handle((result, thrown) -> thrown).join();
    if (error instanceof TenureException refusal) {
      throw refusal.rethrown();
    }
    return answer.join();
  }

  private static <R> void repeat(Supplier<R> call, CompletableFuture<R> answer) {
    try {
      while (!answer.isDone()) {
        try {
          answer.complete(call.get());
        } catch (TenureException e) {
          if (e.getCode() != Status.Code.UNAVAILABLE) {
            throw e;
          }
          TimeUnit.NANOSECONDS.sleep(RETRY_PAUSE);
        }
      }
    } catch (InterruptedException | RuntimeException | Error thrown) {
      answer.completeExceptionally(thrown);
    }
  }

  private static TenureException isOver(Term term) {
    String why = "the term " + term.getToken() + " of " + term.getGroup() + " is over";
    return new TenureException(Status.Code.ABORTED, why);
  }
}
