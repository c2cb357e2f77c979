package example;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.stereotype.Component;
import tenure.client.Term;
import tenure.spring.LeaderOnly;
import tenure.spring.Leadership;

/** A job of 2 s that every instance schedules, and only the master runs. */
@Component
class Billing {
  private static final Logger LOG = LoggerFactory.getLogger(Billing.class);
  private static final int ACCOUNTS = 20;

  /** A transfer or a shutdown waits until the job has returned. */
  @Scheduled(fixedDelay = 500)
  @LeaderOnly("master")
  void billAll() throws InterruptedException {
    Term term = Leadership.currentTerm();
    LOG.info("billing began with token {}", term.getToken());
    int billed = 0;
    // The term ends early only if this instance is evicted or cut off.
    while (billed < ACCOUNTS && term.hasLeadership()) {
      bill(billed++, term.getToken());
    }
    LOG.info("billing ended after {} accounts", billed);
  }

  /** Stands for a write to a database that refuses any token below the highest it has seen. */
  private void bill(int account, long token) throws InterruptedException {
    LOG.debug("billing account {} with token {}", account, token);
    Thread.sleep(100);
  }
}
