package tenure.client;

import java.util.concurrent.Executor;

/** Where listeners of one kind are added and removed. */
public interface Listenable<T> {
  void addListener(T listener);

  /** Calls the listener on the executor, still one call at a time and in order. */
  void addListener(T listener, Executor executor);

  void removeListener(T listener);
}
