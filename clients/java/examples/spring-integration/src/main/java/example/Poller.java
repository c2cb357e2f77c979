package example;

import java.time.Duration;
import java.time.Instant;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.event.EventListener;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.Pollers;
import org.springframework.integration.leader.event.OnGrantedEvent;
import org.springframework.integration.leader.event.OnRevokedEvent;
import tenure.spring.TenureContext;

/** Polls on the one instance that has the role "cluster". */
@SpringBootApplication
public class Poller {
  private static final Logger LOG = LoggerFactory.getLogger(Poller.class);

  public static void main(String[] arguments) {
    SpringApplication.run(Poller.class, arguments);
  }

  @Bean
  IntegrationFlow polling(Handler handler) {
    var often = Pollers.fixedDelay(Duration.ofMillis(200));
    return IntegrationFlow.fromSupplier(
            Poller::poll, source -> source.role("cluster").autoStartup(false).poller(often))
        .handle(message -> handler.handle(message.getPayload()))
        .get();
  }

  private static Instant poll() {
    LOG.info("polled the source");
    return Instant.now();
  }

  @EventListener
  void granted(OnGrantedEvent event) {
    long token = ((TenureContext) event.getContext()).getTerm().getToken();
    LOG.info("granted {} with token {}", event.getRole(), token);
  }

  @EventListener
  void revoked(OnRevokedEvent event) {
    LOG.info("revoked {}", event.getRole());
  }
}
