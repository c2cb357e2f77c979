import java.io.Closeable;
import java.io.IOException;
import java.time.Instant;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.CancelLeadershipException;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.leader.Participant;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryOneTime;

/**
 * A service written for Curator. test_java_frameworks.py runs it as it is, beside copies in which
 * only the imports, the client's type and the line that makes the client are replaced.
 */
public final class Billing extends LeaderSelectorListenerAdapter implements Closeable {
  private final LeaderSelector selector;
  private final Semaphore idle = new Semaphore(1);

  private Billing(CuratorFramework client, String id) {
    selector = new LeaderSelector(client, "/billing", Executors.newCachedThreadPool(), this) {};
    selector.setId(id);
    selector.autoRequeue();
  }

  public static void main(String[] arguments) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(arguments[0], new RetryOneTime(1));
    client.getConnectionStateListenable().addListener((from, state) -> say("client " + state));
    Billing billing = new Billing(client, arguments[1]);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> closeAll(billing, client)));
    billing.start(client);
    Thread.currentThread().join();
  }

  private void start(CuratorFramework client) {
    client.start();
    selector.start();
  }

  @Override
  public void takeLeadership(CuratorFramework client) throws Exception {
    idle.acquire();
    try {
      say(
          "first in the queue: "
              + selector.getLeader().equals(new Participant(selector.getId(), true)));
      while (!Thread.interrupted()) {
        say("billing began now");
        new CompletableFuture<>().completeOnTimeout(null, 500, TimeUnit.MILLISECONDS).join();
        say("billing ended now");
      }
    } finally {
      idle.release();
    }
  }

  @Override
  public void stateChanged(CuratorFramework client, ConnectionState state) {
    if (!state.isConnected()) {
      throw new CancelLeadershipException();
    }
  }

  @Override
  public void close() {
    selector.close();
    idle.acquireUninterruptibly();
  }

  private static void closeAll(Closeable... parts) {
    for (Closeable part : parts) {
      try {
        part.close();
      } catch (IOException e) {
        say("cannot close: " + e);
      }
    }
  }

  private static void say(String text) {
    System.out.println(Instant.now() + " " + text);
  }
}
