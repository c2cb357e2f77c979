package tenure.client;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.stub.MetadataUtils;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import tenure.v1.GetClusterRequest;
import tenure.v1.GetClusterResponse;
import tenure.v1.LeadershipGrpc;

/** The listed brokers: their identity, and connections that carry it. */
final class Cluster implements ClientInterceptor {
  private static final Metadata.Key<String> CLUSTER_ID =
      Metadata.Key.of("tenure-cluster-id", Metadata.ASCII_STRING_MARSHALLER);
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final int IDENTIFY_STEPS = 20;
  private static final long IDENTIFY_STEP = 50_000_000;

  final Settings settings;
  final Transport loop;

  /** Completes on the loop when the brokers' ids have been compared, and fails if they differ. */
  final CompletableFuture<Void> identified = new CompletableFuture<>();

  private final List<Call<?, ?>> probes = new ArrayList<>();
  private int unanswered;
  private Address witness;
  private volatile String id;

  Cluster(Settings settings) {
    this.settings = settings;
    id = settings.clusterId();
    loop = new Transport(settings.tls());
    loop.execute(this::identify);
  }

  ManagedChannel connect(Address address) {
    return loop.connect(address, this);
  }

  /** Runs the action on the loop once the brokers are identified, or else reports why not. */
  void whenIdentified(Runnable action, Consumer<TenureException> onFailure) {
    identified.whenComplete(
        (none, error) ->
            loop.execute(error == null ? action : () -> onFailure.accept((TenureException) error)));
  }

  /** Learns the id from a broker. Returns why that broker must be refused, or null. */
  TenureException admit(String claimed, Address broker) {
    if (id == null) {
      id = claimed;
      witness = broker;
    }
    if (id.equals(claimed)) {
      return null;
    }
    String expected = witness == null ? "not" : "but broker " + witness.name();
    return new TenureException(
        Status.Code.FAILED_PRECONDITION,
        "broker %s belongs to cluster %s, %s to cluster %s"
            .formatted(broker.name(), claimed, expected, id));
  }

  @Override
  public <Q, R> ClientCall<Q, R> interceptCall(
      MethodDescriptor<Q, R> method, CallOptions options, Channel next) {
    Metadata headers = new Metadata();
    if (id != null) {
      headers.put(CLUSTER_ID, id);
    }
    if (settings.bearerToken() != null) {
      headers.put(AUTHORIZATION, "Bearer " + settings.bearerToken());
    }
    return MetadataUtils.newAttachHeadersInterceptor(headers).interceptCall(method, options, next);
  }

  /** Only for the loop. */
  void close() {
    finishIdentifying(TenureException.closed());
    loop.close();
  }

  private void identify() {
    if (id != null || settings.addresses().size() == 1) {
      identified.complete(null);
      return;
    }
    unanswered = settings.addresses().size();
    for (Address address : settings.addresses()) {
      var probe = new Call<>(this, address, LeadershipGrpc.getGetClusterMethod());
      probes.add(probe);
      probe.start(
          (GetClusterResponse response) -> {
            TenureException stranger = admit(response.getClusterId(), address);
            if (stranger != null) {
              finishIdentifying(stranger);
            }
          },
          () -> {},
          ended -> {
            if (--unanswered == 0) {
              finishIdentifying(null);
            }
          });
      probe.sendOnly(GetClusterRequest.getDefaultInstance());
    }
    countDown(IDENTIFY_STEPS);
  }

  /** Waits in steps, so that a cold JVM's class loading on the loop does not use the time up. */
  private void countDown(int steps) {
    if (steps == 0 || identified.isDone()) {
      finishIdentifying(null);
    } else {
      loop.schedule(IDENTIFY_STEP, () -> countDown(steps - 1));
    }
  }

  private void finishIdentifying(TenureException error) {
    probes.forEach(Call::cancel);
    probes.clear();
    if (error == null) {
      identified.complete(null);
    } else {
      identified.completeExceptionally(error);
    }
  }
}
