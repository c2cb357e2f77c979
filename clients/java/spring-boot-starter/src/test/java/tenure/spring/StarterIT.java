package tenure.spring;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.aopalliance.intercept.MethodInterceptor;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.boot.health.contributor.Status;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.MapPropertySource;
import org.springframework.integration.leader.Context;
import org.springframework.integration.leader.DefaultCandidate;
import org.springframework.integration.leader.event.AbstractLeaderEvent;
import org.springframework.integration.support.SmartLifecycleRoleController;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import tenure.client.TenureClient;
import tenure.client.Term;

/** What the examples do not reach. tests/suites/packages runs it with a broker. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class StarterIT {
  private final AnnotationConfigApplicationContext context =
      new AnnotationConfigApplicationContext();
  private final TenureClient rival = TenureClient.builder().id("rival").build();
  private final BlockingQueue<String> heard = new LinkedBlockingQueue<>();

  static class Job {
    @LeaderOnly("${group}")
    void run(Runnable work) {
      work.run();
    }
  }

  @EnableScheduling
  static class Daily {
    private final CompletableFuture<Long> token = new CompletableFuture<>();

    @Scheduled(fixedDelayString = "1d")
    @LeaderOnly("daily")
    void run() {
      token.complete(Leadership.currentTerm().getToken());
    }

    long token() {
      return token.join();
    }
  }

  static class Hidden {
    @LeaderOnly("refused")
    private void run() {}
  }

  static class Final {
    @LeaderOnly("refused")
    final void run() {}
  }

  static class Deferred {
    @LeaderOnly("refused")
    CompletableFuture<Void> run() {
      return new CompletableFuture<>();
    }
  }

  static class Detached {
    @Async
    @LeaderOnly("refused")
    void run() {}
  }

  private final class Endpoint implements SmartLifecycle {
    @Override
    public void start() {
      heard.add("start");
    }

    @Override
    public void stop() {
      heard.add("stop");
    }

    @Override
    public boolean isRunning() {
      return false;
    }
  }

  @AfterEach
  void close() {
    context.close();
    rival.close();
  }

  @Test
  void firstTickRunsOnTheLeader() {
    start(Map.of(), Daily.class);
    assertTrue(rival.checkToken("daily", context.getBean(Daily.class).token()));
    assertThrows(IllegalStateException.class, Leadership::currentTerm);
  }

  /** G1. */
  @Test
  void standbyIsHealthyAndRunsNothing() throws Exception {
    try (Term term = rival.lead("standby")) {
      start(Map.of("group", term.getGroup()), Job.class);
      context.getBean(Job.class).run(() -> heard.add("ran"));
      assertEquals(List.of(), List.copyOf(heard));
      assertEquals(Status.UP, health().getStatus());
      assertEquals(
          Map.of("standby", Map.of("state", "standby")), health().getDetails().get("groups"));
    }
  }

  /** G9: a transaction commits in such an interceptor, after the method has returned. */
  @Test
  void termIsHeldAroundOtherInterceptorsAndNestedJobs() {
    ProxyFactory proxy = new ProxyFactory(new Job());
    MethodInterceptor commit =
        call -> {
          call.proceed();
          heard.add("commit " + Leadership.currentTerm().hasLeadership());
          return null;
        };
    proxy.addAdvice(commit);
    context.registerBean(Job.class, () -> (Job) proxy.getProxy());
    start(Map.of("group", "around"));
    Job job = context.getBean(Job.class);
    job.run(
        () -> {
          context.getBean(Leadership.class).stepDown("around");
          CompletableFuture.runAsync(() -> job.run(() -> heard.add("new job"))).join();
          heard.add("rival leads " + rivalLeadsSoon("around"));
          job.run(() -> heard.add("nested job"));
        });
    assertEquals(
        List.of("rival leads false", "nested job", "commit true", "commit true"),
        List.copyOf(heard));
  }

  @Test
  void stoppedContextLeavesAndJoinsAgainWhenStarted() {
    start(Map.of("group", "paused"), Job.class);
    context.stop();
    assertEquals(List.of(), rival.getParticipants("paused"));
    context.start();
    assertTrue(context.getBean(Leadership.class).isLeader("paused"));
  }

  /** G1. */
  @Test
  void roleStartsAndStopsAlthoughListenerThrows() throws Exception {
    DefaultCandidate candidate =
        new DefaultCandidate("ignored", "Cluster") {
          @Override
          public void onRevoked(Context revoked) {
            heard.add("revoked " + revoked.isLeader());
          }
        };
    context.registerBean(DefaultCandidate.class, () -> candidate);
    context.registerBean(
        SmartLifecycleRoleController.class,
        () -> new SmartLifecycleRoleController(List.of("Cluster"), List.of(new Endpoint())));
    context.addApplicationListener(
        event -> assertFalse(event instanceof AbstractLeaderEvent, "asked to throw"));
    start(Map.of("tenure.roles.Cluster", "throwing "));
    assertEquals("start", heard.poll(20, SECONDS));
    candidate.yieldLeadership();
    assertEquals(
        List.of("revoked false", "stop", "start"),
        List.of(heard.take(), heard.take(), heard.take()));
  }

  @Test
  void refusedGroupIsUnhealthyAndSaysWhy() {
    start(Map.of("group", "/not/shared"), Job.class);
    assertEquals(Status.DOWN, health().getStatus());
    assertTrue(health().getDetails().toString().contains("--share"), health().toString());
  }

  @Test
  void instanceWithoutBrokerStartsAndIsUnhealthy() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      start(Map.of("tenure.brokers", "127.0.0.1:" + silent.getLocalPort()));
      assertEquals(Status.DOWN, health().getStatus());
      assertEquals(false, health().getDetails().get("connected"));
      context.close();
    }
  }

  @Test
  void methodThatCannotBeGuardedStopsTheStart() {
    Map.of(
            Hidden.class,
            "private",
            Final.class,
            "final",
            Deferred.class,
            "void",
            Detached.class,
            "@Async")
        .forEach(
            (bean, why) ->
                assertRefused(
                    why,
                    () ->
                        new AnnotationConfigApplicationContext(
                            TenureAutoConfiguration.class, bean)));
  }

  @Test
  void misspeltPropertyStopsTheStart() {
    assertRefused("tenure.brokres", () -> start(Map.of("tenure.brokres", "elsewhere")));
  }

  private void start(Map<String, Object> properties, Class<?>... beans) {
    var source = new MapPropertySource("test", properties);
    context.getEnvironment().getPropertySources().addFirst(source);
    context.register(TenureAutoConfiguration.class);
    List.of(beans).forEach(context::register);
    context.refresh();
  }

  private Health health() {
    return context.getBean(HealthIndicator.class).health();
  }

  private boolean rivalLeadsSoon(String group) {
    try {
      return rival.tryLead(group, Duration.ofMillis(500)).isPresent();
    } catch (InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }

  private static void assertRefused(String why, Runnable start) {
    Throwable thrown = assertThrows(RuntimeException.class, start::run);
    String message = NestedExceptionUtils.getMostSpecificCause(thrown).getMessage();
    assertTrue(message.contains(why), message);
  }
}
