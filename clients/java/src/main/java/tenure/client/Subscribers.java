package tenure.client;

import com.google.common.util.concurrent.MoreExecutors;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.function.Consumer;

/** A member's listeners, each of which hears its events one at a time and in order. */
final class Subscribers<T> implements Listenable<T> {
  private record Subscriber<T>(T listener, Executor executor) {}

  final Executor delivery = Workers.inOrder();
  private final List<Subscriber<T>> subscribers = new CopyOnWriteArrayList<>();

  @Override
  public void addListener(T listener) {
    subscribers.add(new Subscriber<>(listener, Runnable::run));
  }

  @Override
  public void addListener(T listener, Executor executor) {
    subscribers.add(new Subscriber<>(listener, MoreExecutors.newSequentialExecutor(executor)));
  }

  @Override
  public void removeListener(T listener) {
    subscribers.removeIf(subscriber -> subscriber.listener.equals(listener));
  }

  /** It needs the connection's lock. The future completes when every listener has returned. */
  CompletableFuture<Void> tell(Member owner, Consumer<T> event) {
    List<CompletableFuture<Void>> calls = new ArrayList<>();
    for (Subscriber<T> subscriber : subscribers) {
      CompletableFuture<Void> returned = new CompletableFuture<>();
      calls.add(returned);
      Runnable call =
          () -> {
            owner.callBack(() -> event.accept(subscriber.listener));
            returned.complete(null);
          };
      owner.client.deliver(delivery, () -> subscriber.executor.execute(call));
    }
    return CompletableFuture.allOf(calls.toArray(CompletableFuture<?>[]::new));
  }
}
