package tenure.client;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import tenure.v1.LeadershipGrpc;
import tenure.v1.SessionRequest;
import tenure.v1.SessionResponse;
import tenure.v1.WatchRequest;
import tenure.v1.WatchResponse;

/** Carries one link's streams, each on a connection of its own. Only the loop touches them. */
abstract class Streams<Q, R> {
  final Connection connection;
  private final MethodDescriptor<Q, R> method;
  private final Map<Integer, Stream> open = new HashMap<>();

  Streams(Connection connection, MethodDescriptor<Q, R> method) {
    this.connection = connection;
    this.method = method;
  }

  abstract Link link();

  abstract boolean hasRequest();

  abstract Q pollRequest(long now);

  void opened(long now, Stream stream) {}

  abstract void received(long now, Stream stream, R response);

  abstract void ended(long now, Stream stream, TenureException cause);

  boolean hasWork() {
    return !link().orders.isEmpty() || canSend();
  }

  /** Obeys the link's orders, and sends the next request. */
  void carryOut(long now) {
    while (!link().orders.isEmpty()) {
      Link.Order order = link().orders.remove();
      if (order instanceof Link.Connect connect) {
        connection.discovery.refresh();
        Stream stream = new Stream(connect.attempt(), connect.address());
        open.put(stream.attempt, stream);
        stream.connect();
      } else if (order instanceof Link.Abandon abandon && open.containsKey(abandon.attempt())) {
        open.remove(abandon.attempt()).close();
      } else if (order instanceof Link.Warn warn) {
        Log.stillTrying(warn.cause());
      }
    }
    Q request = canSend() ? pollRequest(now) : null;
    if (request != null) {
      open.get(link().current).send(request);
    }
  }

  void abandonAll() {
    open.values().forEach(Stream::close);
  }

  /** A request is made only when there is room for it, so none waits while its stamp grows old. */
  private boolean canSend() {
    return hasRequest() && open.get(link().current).hasRoom;
  }

  /** One call. */
  final class Stream extends ClientCall.Listener<R> {
    final int attempt;
    final Address address;
    private final CompletableFuture<Void> closed = new CompletableFuture<>();
    private ClientCall<Q, R> call;
    private boolean hasRoom;

    Stream(int attempt, Address address) {
      this.attempt = attempt;
      this.address = address;
    }

    void send(Q request) {
      call.sendMessage(request);
      hasRoom = call.isReady();
    }

    @Override
    public void onReady() {
      connection.with(now -> hasRoom = true);
    }

    @Override
    public void onMessage(R response) {
      connection.hear(now -> received(now, this, response));
      call.request(1);
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      if (!closed.isDone()) {
        fail(Channel.explain(connection, address, status, trailers));
      }
    }

    /** Files may be slow to read, so a worker does that. */
    private void connect() {
      Settings settings = connection.settings;
      boolean readsFiles =
          settings.place(address).isTls() || settings.credentials().tokenFile() != null;
      (readsFiles ? Workers.POOL : connection.loop).execute(this::openChannel);
    }

    private void openChannel() {
      try {
        ManagedChannel channel = Channel.open(connection, address);
        closed.thenRunAsync(channel::shutdownNow, connection.loop);
        connection.loop.execute(() -> connection.with(now -> start(now, channel)));
      } catch (TenureException e) {
        connection.loop.execute(() -> fail(e));
      }
    }

    private void start(long now, ManagedChannel channel) {
      if (!closed.isDone()) {
        call = channel.newCall(method, CallOptions.DEFAULT);
        call.start(this, new Metadata());
        call.request(1);
        opened(now, this);
      }
    }

    private void fail(TenureException cause) {
      connection.hear(now -> ended(now, this, cause));
    }

    private void close() {
      closed.complete(null);
    }
  }

  /** The session's streams. */
  static final class OfSession extends Streams<SessionRequest, SessionResponse> {
    private boolean hasWarnedOfTie;

    OfSession(Connection connection) {
      super(connection, LeadershipGrpc.getSessionMethod());
    }

    @Override
    Link link() {
      return connection.session.link;
    }

    @Override
    boolean hasRequest() {
      return connection.session.hasRequest();
    }

    @Override
    SessionRequest pollRequest(long now) {
      return connection.session.pollRequest(now);
    }

    @Override
    void opened(long now, Stream stream) {
      var first = connection.session.open(now, stream.attempt);
      if (connection.settings.tieToProcess()
          && connection.settings.place(stream.address).isSocket()) {
        Host.tie(first);
      }
      stream.send(SessionRequest.newBuilder().setOpen(first).build());
    }

    @Override
    void received(long now, Stream stream, SessionResponse response) {
      String warning = response.getOpened().getTieWarning();
      if (!warning.isEmpty() && !hasWarnedOfTie) {
        hasWarnedOfTie = true;
        Log.warn(warning, null);
      }
      connection.session.handleResponse(now, stream.attempt, response);
    }

    @Override
    void ended(long now, Stream stream, TenureException cause) {
      connection.session.handleEnd(now, stream.attempt, cause);
    }
  }

  /** The observers' streams. The session hears how they fare, since it follows a replaced store. */
  static final class OfWatch extends Streams<WatchRequest, WatchResponse> {
    OfWatch(Connection connection) {
      super(connection, LeadershipGrpc.getWatchMethod());
    }

    @Override
    Link link() {
      return connection.watch.link;
    }

    @Override
    boolean hasRequest() {
      return connection.watch.hasRequest();
    }

    @Override
    WatchRequest pollRequest(long now) {
      return connection.watch.pollRequest();
    }

    @Override
    void received(long now, Stream stream, WatchResponse response) {
      if (response.hasLimits()) {
        connection.session.noteAnswer(now, stream.address, null);
      }
      connection.watch.handleResponse(now, stream.attempt, response);
    }

    @Override
    void ended(long now, Stream stream, TenureException cause) {
      connection.session.noteAnswer(now, stream.address, cause);
      connection.watch.handleEnd(now, stream.attempt, cause);
    }
  }
}
