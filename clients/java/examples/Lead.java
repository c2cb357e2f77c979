import java.util.concurrent.TimeUnit;
import tenure.client.LeaderSelector;
import tenure.client.TenureClient;
import tenure.client.Term;

/** Works while it leads "billing", until it is interrupted. Start it twice to see a handover. */
public final class Lead {
  public static void main(String[] arguments) throws InterruptedException {
    TenureClient client = TenureClient.builder().build();
    Runtime.getRuntime().addShutdownHook(new Thread(client::close));

    LeaderSelector selector = new LeaderSelector(client, "billing", Lead::work);
    selector.autoRequeue();
    selector.start();
    Thread.currentThread().join();
  }

  private static void work(Term term) throws InterruptedException {
    System.out.println("leading with token " + term.getToken());
    try {
      while (term.hasLeadership()) {
        TimeUnit.SECONDS.sleep(1);
      }
    } finally {
      System.out.println("stopped leading");
    }
  }
}
