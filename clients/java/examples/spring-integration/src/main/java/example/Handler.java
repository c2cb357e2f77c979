package example;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;
import tenure.spring.LeaderOnly;
import tenure.spring.Leadership;

/** Takes a second for each message. */
@Component
class Handler {
  private static final Logger LOG = LoggerFactory.getLogger(Handler.class);

  /**
   * Stopping a poller does not wait for the message that it is handling. With the annotation, the
   * next leader does.
   */
  @LeaderOnly("${tenure.roles.cluster}")
  void handle(Object payload) {
    LOG.info("handling of {} began with token {}", payload, Leadership.currentTerm().getToken());
    // This stands for a call that an interrupt does not end, as most calls to a database are.
    new CompletableFuture<>().completeOnTimeout(null, 1, TimeUnit.SECONDS).join();
    LOG.info("handling of {} ended well", payload);
  }
}
