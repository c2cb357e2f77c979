package tenure.client;

import io.grpc.Status;
import java.io.Closeable;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import tenure.v1.CheckTokenRequest;
import tenure.v1.EvictRequest;
import tenure.v1.GetLeaderRequest;
import tenure.v1.GetLeaderResponse;
import tenure.v1.LeadershipGrpc.LeadershipBlockingStub;
import tenure.v1.ListGroupsRequest;
import tenure.v1.ListGroupsResponse;
import tenure.v1.TransferRequest;

/**
 * One session with a cluster of brokers, for any number of groups and threads. Calls that ask a
 * broker throw {@link TenureException}. Its threads are daemons.
 */
public class TenureClient implements Closeable {
  private static final Duration STEER_TIMEOUT = Duration.ofSeconds(30);

  final Connection connection;
  final ExitWatch exit;
  final Checkpoints checkpoints;

  /** The running tasks of selectors, and the work that holds latches' terms. */
  final Tally work = new Tally();

  volatile boolean isClosing;
  private final Tally deliveries = new Tally();
  private final Lookups lookups;
  private final ConnectionStates states;
  private CompletableFuture<Void> closed;

  TenureClient(Settings settings) {
    connection = new Connection(settings);
    lookups = new Lookups(connection);
    checkpoints = new Checkpoints(lookups);
    states = new ConnectionStates(this);
    connection.with(now -> connection.onChange = states::update);
    exit = new ExitWatch(settings, this::stopRenewing);
  }

  public static ClientBuilder builder() {
    return new ClientBuilder();
  }

  /** The default label of this client's candidacies. */
  public String getId() {
    return connection.settings.config().id();
  }

  /** Begins to connect, without waiting. Otherwise the client connects when it is first used. */
  public void start() {
    ready();
  }

  /** Whether the client holds a lease. Reads the clock, and does no I/O. */
  public boolean isConnected() {
    return connection.ask(now -> now < connection.session.deadline);
  }

  /** Why the client has failed, or else why no broker serves it at present. */
  public Optional<TenureException> getConnectionError() {
    synchronized (connection) {
      Session session = connection.session;
      return Optional.ofNullable(session.outcome != null ? session.outcome : session.link.trouble)
          .map(TenureException::rethrown);
    }
  }

  /** Its listeners hear each later change of the {@link ConnectionState}. */
  public Listenable<ConnectionStateListener> getConnectionStateListenable() {
    return states.listeners;
  }

  /**
   * Waits until the client holds its first lease. Nothing else has to wait for this.
   *
   * @throws TenureException if the brokers refuse the client, or belong to two clusters
   */
  public void blockUntilConnected() throws InterruptedException {
    TenureException.await(ready());
  }

  /** Like {@link #blockUntilConnected()}, but returns false after the timeout. */
  public boolean blockUntilConnected(long timeout, TimeUnit unit) throws InterruptedException {
    TenureException.await(ready().copy().completeOnTimeout(null, timeout, unit));
    return connection.ready.isDone() && !connection.ready.isCompletedExceptionally();
  }

  /** Waits for a term, which the caller must close. */
  public Term lead(String group) throws InterruptedException {
    return lead(group, Candidate.DEFAULT);
  }

  /** Waits for a term, which the caller must close. An interruption gives up the place. */
  public Term lead(String group, Candidate candidate) throws InterruptedException {
    Seat seat = new Seat(this, group, candidate);
    Term term;
    synchronized (connection) {
      requireOpen();
      term = Term.enter(seat, () -> {});
    }
    try {
      TenureException.await(term.won);
      return term;
    } catch (InterruptedException | TenureException e) {
      term.end();
      throw e;
    }
  }

  /** See {@link #tryLead(String, Candidate, Duration)}. */
  public Optional<Term> tryLead(String group, Duration limit) throws InterruptedException {
    return tryLead(group, Candidate.DEFAULT, limit);
  }

  /**
   * Like {@link #lead}, but gives up the place and returns nothing if another still leads after the
   * limit. A limit of zero still wins a vacant group.
   *
   * @throws TenureException with the code {@code UNAVAILABLE} if no broker has said either within
   *     the limit or 5 s, whichever is longer
   */
  public Optional<Term> tryLead(String group, Candidate candidate, Duration limit)
      throws InterruptedException {
    return new Patience(new Seat(this, group, candidate)).await(limit);
  }

  /** Looks a group's checkpoint up. A leader uses {@link Term#getCheckpoint} instead. */
  public Optional<Checkpoint> getCheckpoint(String group) {
    return checkpoints.lookUp(group, 0);
  }

  /** Tells the listener the group's present state, then each change. */
  public LeaderObserver observe(String group, LeaderObserver.Listener listener) {
    return new LeaderObserver(this, news -> listener.observed(news.group()), listener::failed)
        .start(group, false);
  }

  /** Follows all groups whose names start with the prefix, as far as this client's rights go. */
  public LeaderObserver observePrefix(String prefix, LeaderObserver.PrefixListener listener) {
    return new LeaderObserver(this, news -> listener.observed(news.prefix()), listener::failed)
        .start(prefix, true);
  }

  /** The head of the queue. In a vacant group its id is empty and {@code isLeader()} is false. */
  public Participant getLeader(String group) {
    GetLeaderResponse response = lookUp(group);
    return new Participant(response.getLeader(), response.hasLeader());
  }

  /** The leader, then the others in the order in which they are due to lead. */
  public List<Participant> getParticipants(String group) {
    GetLeaderResponse response = lookUp(group);
    return IntStream.range(0, response.getQueueCount())
        .mapToObj(i -> new Participant(response.getQueue(i), i == 0 && response.hasLeader()))
        .toList();
  }

  /** The groups with this prefix that have candidates, by name. Pages are fetched as needed. */
  public Stream<Group> getGroups(String prefix) {
    return Stream.iterate(
            page(prefix, ""),
            Objects::nonNull,
            page ->
                page.getNextPageToken().isEmpty() ? null : page(prefix, page.getNextPageToken()))
        .flatMap(page -> page.getGroupsList().stream())
        .map(
            group ->
                new Group(
                    group.getName(),
                    new Participant(group.getLeader(), group.hasLeader()),
                    group.getCandidates()));
  }

  /** Whether the token is the group's present term. The answer can be outdated when it arrives. */
  public boolean checkToken(String group, long token) {
    var request = CheckTokenRequest.newBuilder().setGroup(group).setToken(token).build();
    return lookups.ask(null, stub -> stub.checkToken(request)).getCurrent();
  }

  /** Hands the lead to whoever is due next, and returns the new leader. */
  public Participant transfer(String group) {
    return transfer(group, "");
  }

  /** Hands the lead to the candidate with this id or handle, within 30 s. */
  public Participant transfer(String group, String to) {
    return transfer(group, to, STEER_TIMEOUT);
  }

  /**
   * Hands the lead over within the timeout, which is at most 5 minutes. The old leader may take as
   * long as its work needs.
   */
  public Participant transfer(String group, String to, Duration timeout) {
    var request = TransferRequest.newBuilder().setGroup(group).setTo(to);
    request.setTimeout(Durations.toProto(timeout.toNanos()));
    var response = call(timeout, stub -> stub.transfer(request.build()));
    return new Participant(response.getLeader(), response.hasLeader());
  }

  /** Removes the candidate with this id or handle, within 30 s. */
  public void evict(String group, String candidate) {
    evict(group, candidate, STEER_TIMEOUT);
  }

  /** Removes the candidate within the timeout, which is at most 5 minutes. */
  public void evict(String group, String candidate, Duration timeout) {
    var request = EvictRequest.newBuilder().setGroup(group).setCandidate(candidate);
    request.setTimeout(Durations.toProto(timeout.toNanos()));
    call(timeout, stub -> stub.evict(request.build()));
  }

  /**
   * Makes any call of the generated stub on this client's own connections, and gives the broker
   * {@code limit} to do it. The call is repeated only if a broker was unavailable.
   */
  public <R> R call(Duration limit, Function<LeadershipBlockingStub, R> call) {
    return lookups.ask(Objects.requireNonNull(limit), call);
  }

  /**
   * Asks all work to stop, and releases each term when its work has returned. Waits for selectors'
   * tasks and the work of latches, then for at most one lease for the broker and for the terms of
   * {@link #lead} to be closed. Any that is still open stays held. When a listener or task calls
   * this, it does not wait. Closing twice is harmless.
   */
  @Override
  public void close() {
    synchronized (connection) {
      if (!isClosing) {
        isClosing = true;
        connection.with(connection.session::close);
        connection.with(now -> connection.watch.refuseAll(TenureException.CLOSED));
        var heard = connection.finished.thenCompose(none -> deliveries.idle());
        closed =
            work.idle()
                .thenCompose(none -> connection.withinLease(heard))
                .thenRun(this::warnIfHeld);
        CompletableFuture.allOf(closed, connection.finished)
            .thenRunAsync(this::disconnect, connection.loop);
      }
    }
    if (!Member.isInside(member -> member.client == this)) {
      exit.await(closed);
    }
  }

  void requireOpen() {
    if (isClosing) {
      throw TenureException.CLOSED.rethrown();
    }
  }

  /** Hands over a listener's call, which closing waits for. It needs the connection's lock. */
  void deliver(Executor executor, Runnable call) {
    deliveries.add();
    executor.execute(
        () -> {
          try {
            call.run();
          } finally {
            connection.with(now -> deliveries.remove());
          }
        });
  }

  private CompletableFuture<Void> ready() {
    connection.with(now -> connection.session.start(now));
    connection.discovery.discover();
    return connection.ready;
  }

  private void warnIfHeld() {
    if (connection.ask(now -> connection.session.seats.holds > 0)) {
      Log.warn("the client is closed, but renews until each Term is closed too", null);
    }
  }

  private void disconnect() {
    lookups.close();
    exit.close();
    connection.loop.close();
  }

  private void stopRenewing() {
    String why =
        "the JVM has been exiting for " + connection.settings.exitLimit().toSeconds() + " s";
    connection.with(
        now -> connection.session.finish(now, new TenureException(Status.Code.CANCELLED, why)));
  }

  private GetLeaderResponse lookUp(String group) {
    var request = GetLeaderRequest.newBuilder().setGroup(group).build();
    return lookups.ask(null, stub -> stub.getLeader(request));
  }

  private ListGroupsResponse page(String prefix, String token) {
    var request = ListGroupsRequest.newBuilder().setPrefix(prefix).setPageToken(token);
    return lookups.ask(null, stub -> stub.listGroups(request.setPageSize(1000).build()));
  }
}
