import io.grpc.Status;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import tenure.client.Candidate;
import tenure.client.Checkpoint;
import tenure.client.LeaderLatch;
import tenure.client.LeaderSelector;
import tenure.client.LeaderSpread;
import tenure.client.Participant;
import tenure.client.TenureClient;
import tenure.client.TenureException;
import tenure.client.Term;
import tenure.v1.TransferRequest;

/** The Java client behind the line protocol of ../README.md. */
final class Driver {
  private final TenureClient client;
  private final Executor threads = Executors.newCachedThreadPool();
  private final Map<String, Supplier<CompletableFuture<Void>>> closers = new HashMap<>();
  private final Map<String, LeaderLatch> latches = new ConcurrentHashMap<>();
  private final Map<String, Term> terms = new ConcurrentHashMap<>();

  private interface Action {
    void run() throws InterruptedException;
  }

  Driver(String brokers, long leaseMillis, String id) {
    client =
        TenureClient.builder()
            .brokers(brokers)
            .id(id)
            .lease(leaseMillis == 0 ? null : Duration.ofMillis(leaseMillis))
            .clusterId(System.getenv("TENURE_CLUSTER_ID"))
            .tls(!System.getenv().getOrDefault("TENURE_TLS", "").isBlank())
            .tlsCa(file("TENURE_TLS_CA"))
            .tlsIdentity(file("TENURE_TLS_CERT"), file("TENURE_TLS_KEY"))
            .bearerToken(System.getenv("TENURE_BEARER_TOKEN"))
            .bearerTokenFile(file("TENURE_BEARER_TOKEN_FILE"))
            .build();
    inBackground("-", this::announce);
  }

  public static void main(String[] arguments) throws IOException {
    try {
      Driver driver = new Driver(arguments[0], Long.parseLong(arguments[1]), arguments[2]);
      var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        driver.obey(line);
      }
      driver.client.close();
      System.exit(0);
    } catch (IllegalArgumentException e) {
      Output.error("-", e);
      System.exit(1);
    }
  }

  private static Path file(String variable) {
    String name = System.getenv(variable);
    return name == null || name.isBlank() ? null : Path.of(name);
  }

  private void announce() throws InterruptedException {
    if (System.getenv("TENURE_SKIP_READY") != null) {
      return;
    }
    try {
      client.blockUntilConnected();
      Output.print("ready", "-");
    } catch (TenureException e) {
      if (e.getCode() != Status.Code.CANCELLED) {
        throw e;
      }
    }
  }

  void obey(String line) {
    List<String> words = Arrays.asList(line.strip().split(" +"));
    String group = words.size() > 1 ? words.get(1) : "";
    List<String> rest = words.subList(Math.min(2, words.size()), words.size());
    if (!line.isBlank()) {
      reporting(group, () -> start(words.get(0), group, rest));
    }
  }

  /** Commands that do not block take effect in the order of their lines. */
  private void start(String command, String group, List<String> words) {
    switch (command) {
      case "join" -> join(group, options(words));
      case "many" -> numbered(group, words).forEach(each -> join(each, Map.of()));
      case "select" -> select(group, options(words));
      case "spread" -> spread(group, words);
      case "leave" -> leave(group, List.of(group));
      case "leavemany" -> leave(group, numbered(group, words));
      case "publish" -> found(latches, group).publish(String.join(" ", words));
      case "observe" -> client.observe(group, new Listeners.Observer(group));
      case "observemany" -> numbered(group, words).forEach(each -> start("observe", each, words));
      case "overview" -> client.observePrefix(group, new Listeners.Prefix(group));
      default -> inBackground(group, () -> block(command, group, words));
    }
  }

  private void block(String command, String group, List<String> words) throws InterruptedException {
    String word = words.isEmpty() ? "" : words.get(0);
    switch (command) {
      case "poll" -> poll(group);
      case "lead" -> lead(group, options(words));
      case "save" -> Listeners.save(found(terms, group), word);
      case "checkpoint" -> {
        var found = client.getCheckpoint(group);
        long token = found.map(Checkpoint::token).orElse(0L);
        Output.print("checkpoint", group, token, found.map(Checkpoint::value).orElse("none"));
      }
      case "work" -> {
        var task = new Listeners.Task(group, options(words), terms);
        if (!found(latches, group).runIfLeader(term -> task.hold(term, "working", "worked"))) {
          Output.print("skipped", group);
        }
      }
      case "force" -> Output.print("transferred", group, force(group, word));
      case "await" -> {
        boolean leads = found(latches, group).await(Long.parseLong(word), TimeUnit.MILLISECONDS);
        Output.print("awaited", group, leads);
      }
      case "participants" -> {
        List<String> ids = client.getParticipants(group).stream().map(Participant::getId).toList();
        Output.print("participants", group, String.join(",", ids));
      }
      case "groups" -> Output.print("groups", group, client.getGroups(group).count());
      case "check" ->
          Output.print("checked", group, client.checkToken(group, Long.parseUnsignedLong(word)));
      case "transfer" -> Output.print("transferred", group, client.transfer(group, word).getId());
      case "evict" -> {
        client.evict(group, word);
        Output.print("evicted", group);
      }
      case "close" -> {
        client.close();
        client.close();
        Output.print("closed", "-");
      }
      default -> throw new IllegalArgumentException("no command " + command);
    }
  }

  private void lead(String group, Map<String, String> options) throws InterruptedException {
    Optional<Term> won;
    if (options.containsKey("wait")) {
      Duration limit = Duration.ofMillis(Long.parseLong(options.get("wait")));
      won = client.tryLead(group, candidate(options), limit);
    } else {
      won = Optional.of(client.lead(group, candidate(options)));
    }
    if (won.isEmpty()) {
      Output.print("busy", group);
      return;
    }
    try (Term term = won.get()) {
      new Listeners.Task(group, options, terms).hold(term, "elected", "lost");
    }
  }

  private String force(String group, String to) {
    var request = TransferRequest.newBuilder().setGroup(group).setTo(to).setForce(true).build();
    return client.call(Duration.ofSeconds(30), stub -> stub.transfer(request)).getLeader().getId();
  }

  private static Candidate candidate(Map<String, String> options) {
    Candidate candidate =
        Candidate.DEFAULT
            .withPriority(Integer.parseInt(options.getOrDefault("priority", "0")))
            .withPreempt(options.containsKey("preempt"))
            .withValue(options.getOrDefault("value", ""));
    String slots = options.get("slots");
    return slots == null ? candidate : candidate.withSlots(Integer.parseInt(slots));
  }

  private void join(String group, Map<String, String> options) {
    LeaderLatch latch = new LeaderLatch(client, group, candidate(options));
    latch.addListener(new Listeners.Latch(group, options.getOrDefault("callback", "")));
    latches.put(group, latch);
    closers.put(group, latch::closeAsync);
    latch.start();
  }

  private void select(String group, Map<String, String> options) {
    var task = new Listeners.Task(group, options, terms);
    var selector = new LeaderSelector(client, group, candidate(options), task);
    if (options.containsKey("requeue")) {
      selector.autoRequeue();
    }
    latches.remove(group);
    closers.put(group, selector::closeAsync);
    selector.start();
  }

  private void spread(String set, List<String> words) {
    var task = new Listeners.Task(set, options(words), terms);
    int shards = Integer.parseInt(words.get(0));
    var spread = new LeaderSpread(client, set, shards, candidate(options(words)), task);
    closers.put(set, spread::closeAsync);
    spread.start();
  }

  private void leave(String name, List<String> groups) {
    var leaving = groups.stream().map(group -> found(closers, group)).toList();
    long nanos = System.nanoTime();
    leaving.forEach(Supplier::get);
    Output.printAt(nanos, "left", name);
    var again = leaving.stream().map(Supplier::get).toArray(CompletableFuture<?>[]::new);
    CompletableFuture.allOf(again).thenRun(() -> Output.print("closed", name));
  }

  private void poll(String group) throws InterruptedException {
    while (true) {
      long nanos = System.nanoTime();
      LeaderLatch latch = latches.get(group);
      Term term = terms.get(group);
      if (latch != null) {
        latch.getToken().ifPresent(token -> Output.printAt(nanos, "acts", group, token));
      } else if (term != null && term.hasLeadership()) {
        Output.printAt(nanos, "acts", group, term.getToken());
      }
      Thread.sleep(1);
    }
  }

  private void inBackground(String group, Action action) {
    threads.execute(() -> reporting(group, action));
  }

  private static void reporting(String group, Action action) {
    try {
      action.run();
    } catch (InterruptedException | RuntimeException e) {
      Output.error(group, e);
    }
  }

  private static <T> T found(Map<String, T> map, String group) {
    return Objects.requireNonNull(map.get(group), "not in that group");
  }

  private static List<String> numbered(String prefix, List<String> words) {
    return IntStream.range(0, Integer.parseInt(words.get(0))).mapToObj(i -> prefix + i).toList();
  }

  private static Map<String, String> options(List<String> words) {
    Map<String, String> options = new HashMap<>();
    for (String word : words) {
      String[] parts = word.split("=", 2);
      options.put(parts[0], parts.length == 2 ? parts[1] : "");
    }
    return options;
  }
}
