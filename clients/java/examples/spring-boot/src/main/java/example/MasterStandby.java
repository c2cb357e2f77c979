package example;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;

/** Of all running instances, one is the master, and only that one runs {@link Billing}. */
@SpringBootApplication
@EnableScheduling
public class MasterStandby {
  public static void main(String[] arguments) {
    SpringApplication.run(MasterStandby.class, arguments);
  }
}
