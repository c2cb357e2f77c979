package tenure.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
 * WORDS
 * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
 * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
 * client's candidacies under one lease, over a series of `Session` streams.
 * GUARANTEES
 * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
 *   off.
 * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
 * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
 * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
 * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
 *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
 * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
 *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
 * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
 *   "unknown" are said, not implied by silence.
 * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
 * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
 * that the store keeps its data.
 * HEADERS
 * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
 *   send it on every call once you know it (see `GetCluster`).
 * - `authorization: Bearer TOKEN`, where the broker has an access policy.
 * STATUS CODES
 * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
 * - INVALID_ARGUMENT: a field breaks the rule in its comment.
 * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
 * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
 * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
 * - UNAUTHENTICATED: credentials are missing or unknown.
 * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
 * - OUT_OF_RANGE: a request is larger than 1 MiB.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class LeadershipGrpc {

  private LeadershipGrpc() {}

  public static final java.lang.String SERVICE_NAME = "tenure.v1.Leadership";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<tenure.v1.SessionRequest,
      tenure.v1.SessionResponse> getSessionMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Session",
      requestType = tenure.v1.SessionRequest.class,
      responseType = tenure.v1.SessionResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<tenure.v1.SessionRequest,
      tenure.v1.SessionResponse> getSessionMethod() {
    io.grpc.MethodDescriptor<tenure.v1.SessionRequest, tenure.v1.SessionResponse> getSessionMethod;
    if ((getSessionMethod = LeadershipGrpc.getSessionMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getSessionMethod = LeadershipGrpc.getSessionMethod) == null) {
          LeadershipGrpc.getSessionMethod = getSessionMethod =
              io.grpc.MethodDescriptor.<tenure.v1.SessionRequest, tenure.v1.SessionResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Session"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.SessionRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.SessionResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("Session"))
              .build();
        }
      }
    }
    return getSessionMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.ObserveRequest,
      tenure.v1.ObserveResponse> getObserveMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Observe",
      requestType = tenure.v1.ObserveRequest.class,
      responseType = tenure.v1.ObserveResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<tenure.v1.ObserveRequest,
      tenure.v1.ObserveResponse> getObserveMethod() {
    io.grpc.MethodDescriptor<tenure.v1.ObserveRequest, tenure.v1.ObserveResponse> getObserveMethod;
    if ((getObserveMethod = LeadershipGrpc.getObserveMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getObserveMethod = LeadershipGrpc.getObserveMethod) == null) {
          LeadershipGrpc.getObserveMethod = getObserveMethod =
              io.grpc.MethodDescriptor.<tenure.v1.ObserveRequest, tenure.v1.ObserveResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Observe"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.ObserveRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.ObserveResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("Observe"))
              .build();
        }
      }
    }
    return getObserveMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.GetLeaderRequest,
      tenure.v1.GetLeaderResponse> getGetLeaderMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetLeader",
      requestType = tenure.v1.GetLeaderRequest.class,
      responseType = tenure.v1.GetLeaderResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<tenure.v1.GetLeaderRequest,
      tenure.v1.GetLeaderResponse> getGetLeaderMethod() {
    io.grpc.MethodDescriptor<tenure.v1.GetLeaderRequest, tenure.v1.GetLeaderResponse> getGetLeaderMethod;
    if ((getGetLeaderMethod = LeadershipGrpc.getGetLeaderMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getGetLeaderMethod = LeadershipGrpc.getGetLeaderMethod) == null) {
          LeadershipGrpc.getGetLeaderMethod = getGetLeaderMethod =
              io.grpc.MethodDescriptor.<tenure.v1.GetLeaderRequest, tenure.v1.GetLeaderResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetLeader"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.GetLeaderRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.GetLeaderResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("GetLeader"))
              .build();
        }
      }
    }
    return getGetLeaderMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.ListGroupsRequest,
      tenure.v1.ListGroupsResponse> getListGroupsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListGroups",
      requestType = tenure.v1.ListGroupsRequest.class,
      responseType = tenure.v1.ListGroupsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<tenure.v1.ListGroupsRequest,
      tenure.v1.ListGroupsResponse> getListGroupsMethod() {
    io.grpc.MethodDescriptor<tenure.v1.ListGroupsRequest, tenure.v1.ListGroupsResponse> getListGroupsMethod;
    if ((getListGroupsMethod = LeadershipGrpc.getListGroupsMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getListGroupsMethod = LeadershipGrpc.getListGroupsMethod) == null) {
          LeadershipGrpc.getListGroupsMethod = getListGroupsMethod =
              io.grpc.MethodDescriptor.<tenure.v1.ListGroupsRequest, tenure.v1.ListGroupsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListGroups"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.ListGroupsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.ListGroupsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("ListGroups"))
              .build();
        }
      }
    }
    return getListGroupsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.CheckTokenRequest,
      tenure.v1.CheckTokenResponse> getCheckTokenMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "CheckToken",
      requestType = tenure.v1.CheckTokenRequest.class,
      responseType = tenure.v1.CheckTokenResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<tenure.v1.CheckTokenRequest,
      tenure.v1.CheckTokenResponse> getCheckTokenMethod() {
    io.grpc.MethodDescriptor<tenure.v1.CheckTokenRequest, tenure.v1.CheckTokenResponse> getCheckTokenMethod;
    if ((getCheckTokenMethod = LeadershipGrpc.getCheckTokenMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getCheckTokenMethod = LeadershipGrpc.getCheckTokenMethod) == null) {
          LeadershipGrpc.getCheckTokenMethod = getCheckTokenMethod =
              io.grpc.MethodDescriptor.<tenure.v1.CheckTokenRequest, tenure.v1.CheckTokenResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "CheckToken"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.CheckTokenRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.CheckTokenResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("CheckToken"))
              .build();
        }
      }
    }
    return getCheckTokenMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.TransferRequest,
      tenure.v1.TransferResponse> getTransferMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Transfer",
      requestType = tenure.v1.TransferRequest.class,
      responseType = tenure.v1.TransferResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<tenure.v1.TransferRequest,
      tenure.v1.TransferResponse> getTransferMethod() {
    io.grpc.MethodDescriptor<tenure.v1.TransferRequest, tenure.v1.TransferResponse> getTransferMethod;
    if ((getTransferMethod = LeadershipGrpc.getTransferMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getTransferMethod = LeadershipGrpc.getTransferMethod) == null) {
          LeadershipGrpc.getTransferMethod = getTransferMethod =
              io.grpc.MethodDescriptor.<tenure.v1.TransferRequest, tenure.v1.TransferResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Transfer"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.TransferRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.TransferResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("Transfer"))
              .build();
        }
      }
    }
    return getTransferMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.EvictRequest,
      tenure.v1.EvictResponse> getEvictMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Evict",
      requestType = tenure.v1.EvictRequest.class,
      responseType = tenure.v1.EvictResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<tenure.v1.EvictRequest,
      tenure.v1.EvictResponse> getEvictMethod() {
    io.grpc.MethodDescriptor<tenure.v1.EvictRequest, tenure.v1.EvictResponse> getEvictMethod;
    if ((getEvictMethod = LeadershipGrpc.getEvictMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getEvictMethod = LeadershipGrpc.getEvictMethod) == null) {
          LeadershipGrpc.getEvictMethod = getEvictMethod =
              io.grpc.MethodDescriptor.<tenure.v1.EvictRequest, tenure.v1.EvictResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Evict"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.EvictRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.EvictResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("Evict"))
              .build();
        }
      }
    }
    return getEvictMethod;
  }

  private static volatile io.grpc.MethodDescriptor<tenure.v1.GetClusterRequest,
      tenure.v1.GetClusterResponse> getGetClusterMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetCluster",
      requestType = tenure.v1.GetClusterRequest.class,
      responseType = tenure.v1.GetClusterResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<tenure.v1.GetClusterRequest,
      tenure.v1.GetClusterResponse> getGetClusterMethod() {
    io.grpc.MethodDescriptor<tenure.v1.GetClusterRequest, tenure.v1.GetClusterResponse> getGetClusterMethod;
    if ((getGetClusterMethod = LeadershipGrpc.getGetClusterMethod) == null) {
      synchronized (LeadershipGrpc.class) {
        if ((getGetClusterMethod = LeadershipGrpc.getGetClusterMethod) == null) {
          LeadershipGrpc.getGetClusterMethod = getGetClusterMethod =
              io.grpc.MethodDescriptor.<tenure.v1.GetClusterRequest, tenure.v1.GetClusterResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetCluster"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.GetClusterRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  tenure.v1.GetClusterResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LeadershipMethodDescriptorSupplier("GetCluster"))
              .build();
        }
      }
    }
    return getGetClusterMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static LeadershipStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LeadershipStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LeadershipStub>() {
        @java.lang.Override
        public LeadershipStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LeadershipStub(channel, callOptions);
        }
      };
    return LeadershipStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static LeadershipBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LeadershipBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LeadershipBlockingV2Stub>() {
        @java.lang.Override
        public LeadershipBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LeadershipBlockingV2Stub(channel, callOptions);
        }
      };
    return LeadershipBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static LeadershipBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LeadershipBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LeadershipBlockingStub>() {
        @java.lang.Override
        public LeadershipBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LeadershipBlockingStub(channel, callOptions);
        }
      };
    return LeadershipBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static LeadershipFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LeadershipFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LeadershipFutureStub>() {
        @java.lang.Override
        public LeadershipFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LeadershipFutureStub(channel, callOptions);
        }
      };
    return LeadershipFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
   * WORDS
   * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
   * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
   * client's candidacies under one lease, over a series of `Session` streams.
   * GUARANTEES
   * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
   *   off.
   * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
   * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
   * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
   * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
   *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
   * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
   *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
   * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
   *   "unknown" are said, not implied by silence.
   * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
   * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
   * that the store keeps its data.
   * HEADERS
   * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
   *   send it on every call once you know it (see `GetCluster`).
   * - `authorization: Bearer TOKEN`, where the broker has an access policy.
   * STATUS CODES
   * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
   * - INVALID_ARGUMENT: a field breaks the rule in its comment.
   * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
   * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
   * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
   * - UNAUTHENTICATED: credentials are missing or unknown.
   * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
   * - OUT_OF_RANGE: a request is larger than 1 MiB.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * The only way to lead. A safe client follows these rules.
     * THE DEADLINE RULE
     * 1. Use a monotonic clock that goes on counting while the machine is suspended.
     * 2. Send `renew` at the start of each stream and then every fifth of the lease, with the clock as its stamp.
     * 3. On `renewed`, the deadline becomes the stamp plus 99% of `valid_for`, unless it is later already. There is
     *    one deadline for the session, across its streams, and it starts in the past.
     * 4. You lead a group only if you were told `elected`, have not been told `lost`, have not sent `leave`, and the
     *    clock, read now, is before the deadline. Compare on every question; never cache the answer.
     * 5. Once the deadline has passed, every candidacy that you have sent is over, for good. Check this before you apply
     *    any response, so that a late `renewed` or `elected` revives nothing. Send `leave` for each, and join afresh.
     * 6. Send `join` only while the deadline is ahead. Apply responses in the order in which they arrive.
     * The broker applies a stream's messages in order, so renewals wait behind the joins that were sent before them. If
     * you have very many joins, keep few of them unanswered.
     * CHANGING BROKERS
     * 7. When a stream ends, or stays silent for a fifth of the lease while a `renew` is unanswered, abandon it and open
     *    another on a new connection, to any broker. A closed stream ends no term: the deadline alone does.
     * 8. Heed only your newest stream. Give each a higher `attempt` and the same `lease`. Send that explicitly,
     *    since the default depends on the broker.
     * 9. On a new stream, send a `resume` for each candidacy that you have sent and not been told `lost` of, all before
     *    that stream's first `renew`. One that you do not resume is over, since the new stream's renewals do not cover
     *    it. The broker extends the lease only after it has answered each resume that is not STANDING_ENDED with
     *    `waiting`, `elected` or `lost`; until then it answers renewals with a `valid_for` of zero.
     * EVENTS OF ONE CANDIDACY
     * `waiting`, `elected`, `stop` and `lost` come in that order. Any but `lost` may be missing, and may be repeated on
     * a new stream. `lost` is the last. Ignore events for candidacies that you have forgotten, and all but `lost` for
     * those that you have left.
     * HOW A STREAM ENDS
     * A refused `join` gets `lost` with REASON_REFUSED and leaves the stream open. The stream ends with:
     * - ABORTED when the lease runs out. Each candidacy gets `lost` first.
     * - UNAVAILABLE when the broker stops or loses its store, and after a renewal for which it could prove less than
     *   three quarters of the lease. Another broker may do better.
     * - FAILED_PRECONDITION after a second `open`, a `resume` that follows a `renew`, or a candidacy number in use.
     * - INVALID_ARGUMENT after a bad lease, or a `resume` without its standing or its secret.
     * - DEADLINE_EXCEEDED when its first message has not come within a minute.
     * A client that has closed its side is served until its lease runs out or it has no candidacy left; the status is
     * then OK, or that of its last refused `join`.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<tenure.v1.SessionRequest> session(
        io.grpc.stub.StreamObserver<tenure.v1.SessionResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getSessionMethod(), responseObserver);
    }

    /**
     * <pre>
     * Follows a group's leader: the present state first, then changes in order. A reader that falls behind skips ahead.
     * The present state is repeated every 2 s; after 5 s of silence, or when the stream ends, treat it as unknown.
     * This is for finding the leader. It never entitles anyone to act as one.
     * </pre>
     */
    default void observe(tenure.v1.ObserveRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.ObserveResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getObserveMethod(), responseObserver);
    }

    /**
     * <pre>
     * Returns a group's leader and its whole queue. A group that nobody has joined is vacant, not an error.
     * </pre>
     */
    default void getLeader(tenure.v1.GetLeaderRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.GetLeaderResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetLeaderMethod(), responseObserver);
    }

    /**
     * <pre>
     * Lists the groups that have candidates on any broker, in the byte order of their names.
     * </pre>
     */
    default void listGroups(tenure.v1.ListGroupsRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.ListGroupsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListGroupsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Says whether a token is the group's present term, read through the store's quorum. The answer can be outdated
     * when it arrives: only a resource that itself refuses lower tokens is fully fenced.
     * </pre>
     */
    default void checkToken(tenure.v1.CheckTokenRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.CheckTokenResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getCheckTokenMethod(), responseObserver);
    }

    /**
     * <pre>
     * Asks the leader to stop, and answers when the successor has been elected. The old leader queues again.
     * NOT_FOUND: no such candidate. FAILED_PRECONDITION: an ambiguous id, nobody to hand over to, or a Curator or kazoo
     * candidate in the way. ABORTED: the successor left, or another transfer is under way. DEADLINE_EXCEEDED: the
     * timeout passed; a leader that was already asked to stop still does.
     * </pre>
     */
    default void transfer(tenure.v1.TransferRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.TransferResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getTransferMethod(), responseObserver);
    }

    /**
     * <pre>
     * Removes a candidacy, and answers when it has left the queue. Status codes are those of `Transfer`.
     * </pre>
     */
    default void evict(tenure.v1.EvictRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.EvictResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getEvictMethod(), responseObserver);
    }

    /**
     * <pre>
     * Identifies the store behind this broker. Compare the ids of all brokers that you can reach before you lead.
     * </pre>
     */
    default void getCluster(tenure.v1.GetClusterRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.GetClusterResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetClusterMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service Leadership.
   * <pre>
   * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
   * WORDS
   * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
   * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
   * client's candidacies under one lease, over a series of `Session` streams.
   * GUARANTEES
   * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
   *   off.
   * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
   * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
   * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
   * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
   *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
   * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
   *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
   * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
   *   "unknown" are said, not implied by silence.
   * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
   * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
   * that the store keeps its data.
   * HEADERS
   * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
   *   send it on every call once you know it (see `GetCluster`).
   * - `authorization: Bearer TOKEN`, where the broker has an access policy.
   * STATUS CODES
   * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
   * - INVALID_ARGUMENT: a field breaks the rule in its comment.
   * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
   * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
   * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
   * - UNAUTHENTICATED: credentials are missing or unknown.
   * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
   * - OUT_OF_RANGE: a request is larger than 1 MiB.
   * </pre>
   */
  public static abstract class LeadershipImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return LeadershipGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service Leadership.
   * <pre>
   * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
   * WORDS
   * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
   * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
   * client's candidacies under one lease, over a series of `Session` streams.
   * GUARANTEES
   * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
   *   off.
   * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
   * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
   * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
   * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
   *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
   * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
   *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
   * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
   *   "unknown" are said, not implied by silence.
   * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
   * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
   * that the store keeps its data.
   * HEADERS
   * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
   *   send it on every call once you know it (see `GetCluster`).
   * - `authorization: Bearer TOKEN`, where the broker has an access policy.
   * STATUS CODES
   * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
   * - INVALID_ARGUMENT: a field breaks the rule in its comment.
   * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
   * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
   * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
   * - UNAUTHENTICATED: credentials are missing or unknown.
   * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
   * - OUT_OF_RANGE: a request is larger than 1 MiB.
   * </pre>
   */
  public static final class LeadershipStub
      extends io.grpc.stub.AbstractAsyncStub<LeadershipStub> {
    private LeadershipStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LeadershipStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LeadershipStub(channel, callOptions);
    }

    /**
     * <pre>
     * The only way to lead. A safe client follows these rules.
     * THE DEADLINE RULE
     * 1. Use a monotonic clock that goes on counting while the machine is suspended.
     * 2. Send `renew` at the start of each stream and then every fifth of the lease, with the clock as its stamp.
     * 3. On `renewed`, the deadline becomes the stamp plus 99% of `valid_for`, unless it is later already. There is
     *    one deadline for the session, across its streams, and it starts in the past.
     * 4. You lead a group only if you were told `elected`, have not been told `lost`, have not sent `leave`, and the
     *    clock, read now, is before the deadline. Compare on every question; never cache the answer.
     * 5. Once the deadline has passed, every candidacy that you have sent is over, for good. Check this before you apply
     *    any response, so that a late `renewed` or `elected` revives nothing. Send `leave` for each, and join afresh.
     * 6. Send `join` only while the deadline is ahead. Apply responses in the order in which they arrive.
     * The broker applies a stream's messages in order, so renewals wait behind the joins that were sent before them. If
     * you have very many joins, keep few of them unanswered.
     * CHANGING BROKERS
     * 7. When a stream ends, or stays silent for a fifth of the lease while a `renew` is unanswered, abandon it and open
     *    another on a new connection, to any broker. A closed stream ends no term: the deadline alone does.
     * 8. Heed only your newest stream. Give each a higher `attempt` and the same `lease`. Send that explicitly,
     *    since the default depends on the broker.
     * 9. On a new stream, send a `resume` for each candidacy that you have sent and not been told `lost` of, all before
     *    that stream's first `renew`. One that you do not resume is over, since the new stream's renewals do not cover
     *    it. The broker extends the lease only after it has answered each resume that is not STANDING_ENDED with
     *    `waiting`, `elected` or `lost`; until then it answers renewals with a `valid_for` of zero.
     * EVENTS OF ONE CANDIDACY
     * `waiting`, `elected`, `stop` and `lost` come in that order. Any but `lost` may be missing, and may be repeated on
     * a new stream. `lost` is the last. Ignore events for candidacies that you have forgotten, and all but `lost` for
     * those that you have left.
     * HOW A STREAM ENDS
     * A refused `join` gets `lost` with REASON_REFUSED and leaves the stream open. The stream ends with:
     * - ABORTED when the lease runs out. Each candidacy gets `lost` first.
     * - UNAVAILABLE when the broker stops or loses its store, and after a renewal for which it could prove less than
     *   three quarters of the lease. Another broker may do better.
     * - FAILED_PRECONDITION after a second `open`, a `resume` that follows a `renew`, or a candidacy number in use.
     * - INVALID_ARGUMENT after a bad lease, or a `resume` without its standing or its secret.
     * - DEADLINE_EXCEEDED when its first message has not come within a minute.
     * A client that has closed its side is served until its lease runs out or it has no candidacy left; the status is
     * then OK, or that of its last refused `join`.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<tenure.v1.SessionRequest> session(
        io.grpc.stub.StreamObserver<tenure.v1.SessionResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getSessionMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * Follows a group's leader: the present state first, then changes in order. A reader that falls behind skips ahead.
     * The present state is repeated every 2 s; after 5 s of silence, or when the stream ends, treat it as unknown.
     * This is for finding the leader. It never entitles anyone to act as one.
     * </pre>
     */
    public void observe(tenure.v1.ObserveRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.ObserveResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getObserveMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Returns a group's leader and its whole queue. A group that nobody has joined is vacant, not an error.
     * </pre>
     */
    public void getLeader(tenure.v1.GetLeaderRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.GetLeaderResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetLeaderMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Lists the groups that have candidates on any broker, in the byte order of their names.
     * </pre>
     */
    public void listGroups(tenure.v1.ListGroupsRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.ListGroupsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListGroupsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Says whether a token is the group's present term, read through the store's quorum. The answer can be outdated
     * when it arrives: only a resource that itself refuses lower tokens is fully fenced.
     * </pre>
     */
    public void checkToken(tenure.v1.CheckTokenRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.CheckTokenResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getCheckTokenMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Asks the leader to stop, and answers when the successor has been elected. The old leader queues again.
     * NOT_FOUND: no such candidate. FAILED_PRECONDITION: an ambiguous id, nobody to hand over to, or a Curator or kazoo
     * candidate in the way. ABORTED: the successor left, or another transfer is under way. DEADLINE_EXCEEDED: the
     * timeout passed; a leader that was already asked to stop still does.
     * </pre>
     */
    public void transfer(tenure.v1.TransferRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.TransferResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getTransferMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Removes a candidacy, and answers when it has left the queue. Status codes are those of `Transfer`.
     * </pre>
     */
    public void evict(tenure.v1.EvictRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.EvictResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getEvictMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Identifies the store behind this broker. Compare the ids of all brokers that you can reach before you lead.
     * </pre>
     */
    public void getCluster(tenure.v1.GetClusterRequest request,
        io.grpc.stub.StreamObserver<tenure.v1.GetClusterResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetClusterMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service Leadership.
   * <pre>
   * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
   * WORDS
   * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
   * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
   * client's candidacies under one lease, over a series of `Session` streams.
   * GUARANTEES
   * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
   *   off.
   * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
   * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
   * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
   * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
   *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
   * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
   *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
   * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
   *   "unknown" are said, not implied by silence.
   * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
   * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
   * that the store keeps its data.
   * HEADERS
   * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
   *   send it on every call once you know it (see `GetCluster`).
   * - `authorization: Bearer TOKEN`, where the broker has an access policy.
   * STATUS CODES
   * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
   * - INVALID_ARGUMENT: a field breaks the rule in its comment.
   * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
   * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
   * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
   * - UNAUTHENTICATED: credentials are missing or unknown.
   * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
   * - OUT_OF_RANGE: a request is larger than 1 MiB.
   * </pre>
   */
  public static final class LeadershipBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<LeadershipBlockingV2Stub> {
    private LeadershipBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LeadershipBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LeadershipBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * The only way to lead. A safe client follows these rules.
     * THE DEADLINE RULE
     * 1. Use a monotonic clock that goes on counting while the machine is suspended.
     * 2. Send `renew` at the start of each stream and then every fifth of the lease, with the clock as its stamp.
     * 3. On `renewed`, the deadline becomes the stamp plus 99% of `valid_for`, unless it is later already. There is
     *    one deadline for the session, across its streams, and it starts in the past.
     * 4. You lead a group only if you were told `elected`, have not been told `lost`, have not sent `leave`, and the
     *    clock, read now, is before the deadline. Compare on every question; never cache the answer.
     * 5. Once the deadline has passed, every candidacy that you have sent is over, for good. Check this before you apply
     *    any response, so that a late `renewed` or `elected` revives nothing. Send `leave` for each, and join afresh.
     * 6. Send `join` only while the deadline is ahead. Apply responses in the order in which they arrive.
     * The broker applies a stream's messages in order, so renewals wait behind the joins that were sent before them. If
     * you have very many joins, keep few of them unanswered.
     * CHANGING BROKERS
     * 7. When a stream ends, or stays silent for a fifth of the lease while a `renew` is unanswered, abandon it and open
     *    another on a new connection, to any broker. A closed stream ends no term: the deadline alone does.
     * 8. Heed only your newest stream. Give each a higher `attempt` and the same `lease`. Send that explicitly,
     *    since the default depends on the broker.
     * 9. On a new stream, send a `resume` for each candidacy that you have sent and not been told `lost` of, all before
     *    that stream's first `renew`. One that you do not resume is over, since the new stream's renewals do not cover
     *    it. The broker extends the lease only after it has answered each resume that is not STANDING_ENDED with
     *    `waiting`, `elected` or `lost`; until then it answers renewals with a `valid_for` of zero.
     * EVENTS OF ONE CANDIDACY
     * `waiting`, `elected`, `stop` and `lost` come in that order. Any but `lost` may be missing, and may be repeated on
     * a new stream. `lost` is the last. Ignore events for candidacies that you have forgotten, and all but `lost` for
     * those that you have left.
     * HOW A STREAM ENDS
     * A refused `join` gets `lost` with REASON_REFUSED and leaves the stream open. The stream ends with:
     * - ABORTED when the lease runs out. Each candidacy gets `lost` first.
     * - UNAVAILABLE when the broker stops or loses its store, and after a renewal for which it could prove less than
     *   three quarters of the lease. Another broker may do better.
     * - FAILED_PRECONDITION after a second `open`, a `resume` that follows a `renew`, or a candidacy number in use.
     * - INVALID_ARGUMENT after a bad lease, or a `resume` without its standing or its secret.
     * - DEADLINE_EXCEEDED when its first message has not come within a minute.
     * A client that has closed its side is served until its lease runs out or it has no candidacy left; the status is
     * then OK, or that of its last refused `join`.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<tenure.v1.SessionRequest, tenure.v1.SessionResponse>
        session() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getSessionMethod(), getCallOptions());
    }

    /**
     * <pre>
     * Follows a group's leader: the present state first, then changes in order. A reader that falls behind skips ahead.
     * The present state is repeated every 2 s; after 5 s of silence, or when the stream ends, treat it as unknown.
     * This is for finding the leader. It never entitles anyone to act as one.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, tenure.v1.ObserveResponse>
        observe(tenure.v1.ObserveRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getObserveMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns a group's leader and its whole queue. A group that nobody has joined is vacant, not an error.
     * </pre>
     */
    public tenure.v1.GetLeaderResponse getLeader(tenure.v1.GetLeaderRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetLeaderMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists the groups that have candidates on any broker, in the byte order of their names.
     * </pre>
     */
    public tenure.v1.ListGroupsResponse listGroups(tenure.v1.ListGroupsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListGroupsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says whether a token is the group's present term, read through the store's quorum. The answer can be outdated
     * when it arrives: only a resource that itself refuses lower tokens is fully fenced.
     * </pre>
     */
    public tenure.v1.CheckTokenResponse checkToken(tenure.v1.CheckTokenRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getCheckTokenMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Asks the leader to stop, and answers when the successor has been elected. The old leader queues again.
     * NOT_FOUND: no such candidate. FAILED_PRECONDITION: an ambiguous id, nobody to hand over to, or a Curator or kazoo
     * candidate in the way. ABORTED: the successor left, or another transfer is under way. DEADLINE_EXCEEDED: the
     * timeout passed; a leader that was already asked to stop still does.
     * </pre>
     */
    public tenure.v1.TransferResponse transfer(tenure.v1.TransferRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getTransferMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes a candidacy, and answers when it has left the queue. Status codes are those of `Transfer`.
     * </pre>
     */
    public tenure.v1.EvictResponse evict(tenure.v1.EvictRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getEvictMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Identifies the store behind this broker. Compare the ids of all brokers that you can reach before you lead.
     * </pre>
     */
    public tenure.v1.GetClusterResponse getCluster(tenure.v1.GetClusterRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetClusterMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service Leadership.
   * <pre>
   * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
   * WORDS
   * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
   * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
   * client's candidacies under one lease, over a series of `Session` streams.
   * GUARANTEES
   * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
   *   off.
   * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
   * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
   * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
   * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
   *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
   * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
   *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
   * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
   *   "unknown" are said, not implied by silence.
   * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
   * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
   * that the store keeps its data.
   * HEADERS
   * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
   *   send it on every call once you know it (see `GetCluster`).
   * - `authorization: Bearer TOKEN`, where the broker has an access policy.
   * STATUS CODES
   * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
   * - INVALID_ARGUMENT: a field breaks the rule in its comment.
   * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
   * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
   * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
   * - UNAUTHENTICATED: credentials are missing or unknown.
   * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
   * - OUT_OF_RANGE: a request is larger than 1 MiB.
   * </pre>
   */
  public static final class LeadershipBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<LeadershipBlockingStub> {
    private LeadershipBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LeadershipBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LeadershipBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Follows a group's leader: the present state first, then changes in order. A reader that falls behind skips ahead.
     * The present state is repeated every 2 s; after 5 s of silence, or when the stream ends, treat it as unknown.
     * This is for finding the leader. It never entitles anyone to act as one.
     * </pre>
     */
    public java.util.Iterator<tenure.v1.ObserveResponse> observe(
        tenure.v1.ObserveRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getObserveMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns a group's leader and its whole queue. A group that nobody has joined is vacant, not an error.
     * </pre>
     */
    public tenure.v1.GetLeaderResponse getLeader(tenure.v1.GetLeaderRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetLeaderMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Lists the groups that have candidates on any broker, in the byte order of their names.
     * </pre>
     */
    public tenure.v1.ListGroupsResponse listGroups(tenure.v1.ListGroupsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListGroupsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says whether a token is the group's present term, read through the store's quorum. The answer can be outdated
     * when it arrives: only a resource that itself refuses lower tokens is fully fenced.
     * </pre>
     */
    public tenure.v1.CheckTokenResponse checkToken(tenure.v1.CheckTokenRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getCheckTokenMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Asks the leader to stop, and answers when the successor has been elected. The old leader queues again.
     * NOT_FOUND: no such candidate. FAILED_PRECONDITION: an ambiguous id, nobody to hand over to, or a Curator or kazoo
     * candidate in the way. ABORTED: the successor left, or another transfer is under way. DEADLINE_EXCEEDED: the
     * timeout passed; a leader that was already asked to stop still does.
     * </pre>
     */
    public tenure.v1.TransferResponse transfer(tenure.v1.TransferRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getTransferMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes a candidacy, and answers when it has left the queue. Status codes are those of `Transfer`.
     * </pre>
     */
    public tenure.v1.EvictResponse evict(tenure.v1.EvictRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getEvictMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Identifies the store behind this broker. Compare the ids of all brokers that you can reach before you lead.
     * </pre>
     */
    public tenure.v1.GetClusterResponse getCluster(tenure.v1.GetClusterRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetClusterMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service Leadership.
   * <pre>
   * Tenure tells exactly one candidate of a group "you lead", and tells the next one when that ends.
   * WORDS
   * A group is a named election, and a candidacy is one place in its queue. A term is one unbroken period of
   * leading, and its token is its fencing number. A candidacy has at most one term. A session carries all of one
   * client's candidacies under one lease, over a series of `Session` streams.
   * GUARANTEES
   * - G1 One leader. At no instant do two clients answer "I lead" for one group, whatever crashes, pauses or is cut
   *   off.
   * - G2 Rising tokens. Each term's token is above every earlier term's in that group. An ended term never resumes.
   * - G3 Told in order. A client sees elected, lost, elected, ... with one `lost`, and its reason, for each term.
   * - G4 A fair queue. Among equal priorities, live candidates lead in the order in which they got their places.
   * - G5 Progress. While the store is up, a candidacy stops holding up the queue: at once when it resigns; within its
   *   lease when its client dies; within the ZooKeeper session timeout plus a tick when its broker dies too.
   * - G6 Brokers are disposable. On ZooKeeper, losing a broker changes no leader, token or queue order for a client
   *   that is renewed by a healthy one before its deadline. Only a handover under way may be redone.
   * - G7 Observers are not left stale. They get the present state first, then changes in order; "vacant" and
   *   "unknown" are said, not implied by silence.
   * - G8 Nothing is left behind. When a candidacy ends, its nodes, watches and memory go.
   * They assume that the rates of any two clocks differ by at most 1%, that clients follow the rules on `Session`, and
   * that the store keeps its data.
   * HEADERS
   * - `tenure-cluster-id`: a broker of any other cluster refuses the call. Two stores would each elect a leader, so
   *   send it on every call once you know it (see `GetCluster`).
   * - `authorization: Bearer TOKEN`, where the broker has an access policy.
   * STATUS CODES
   * - UNAVAILABLE: this broker is starting, stopping or cut off from its store. Try another, or again.
   * - INVALID_ARGUMENT: a field breaks the rule in its comment.
   * - FAILED_PRECONDITION: messages out of order, another cluster's id, or a group whose state forbids the request.
   * - ALREADY_EXISTS: a join whose secret is in use in that group with the same attempt.
   * - PERMISSION_DENIED: a path that is not shared, or a right that the caller lacks.
   * - UNAUTHENTICATED: credentials are missing or unknown.
   * - RESOURCE_EXHAUSTED: a limit is reached; the message names it.
   * - OUT_OF_RANGE: a request is larger than 1 MiB.
   * </pre>
   */
  public static final class LeadershipFutureStub
      extends io.grpc.stub.AbstractFutureStub<LeadershipFutureStub> {
    private LeadershipFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LeadershipFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LeadershipFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Returns a group's leader and its whole queue. A group that nobody has joined is vacant, not an error.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<tenure.v1.GetLeaderResponse> getLeader(
        tenure.v1.GetLeaderRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetLeaderMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Lists the groups that have candidates on any broker, in the byte order of their names.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<tenure.v1.ListGroupsResponse> listGroups(
        tenure.v1.ListGroupsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListGroupsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Says whether a token is the group's present term, read through the store's quorum. The answer can be outdated
     * when it arrives: only a resource that itself refuses lower tokens is fully fenced.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<tenure.v1.CheckTokenResponse> checkToken(
        tenure.v1.CheckTokenRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getCheckTokenMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Asks the leader to stop, and answers when the successor has been elected. The old leader queues again.
     * NOT_FOUND: no such candidate. FAILED_PRECONDITION: an ambiguous id, nobody to hand over to, or a Curator or kazoo
     * candidate in the way. ABORTED: the successor left, or another transfer is under way. DEADLINE_EXCEEDED: the
     * timeout passed; a leader that was already asked to stop still does.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<tenure.v1.TransferResponse> transfer(
        tenure.v1.TransferRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getTransferMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Removes a candidacy, and answers when it has left the queue. Status codes are those of `Transfer`.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<tenure.v1.EvictResponse> evict(
        tenure.v1.EvictRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getEvictMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Identifies the store behind this broker. Compare the ids of all brokers that you can reach before you lead.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<tenure.v1.GetClusterResponse> getCluster(
        tenure.v1.GetClusterRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetClusterMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_OBSERVE = 0;
  private static final int METHODID_GET_LEADER = 1;
  private static final int METHODID_LIST_GROUPS = 2;
  private static final int METHODID_CHECK_TOKEN = 3;
  private static final int METHODID_TRANSFER = 4;
  private static final int METHODID_EVICT = 5;
  private static final int METHODID_GET_CLUSTER = 6;
  private static final int METHODID_SESSION = 7;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_OBSERVE:
          serviceImpl.observe((tenure.v1.ObserveRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.ObserveResponse>) responseObserver);
          break;
        case METHODID_GET_LEADER:
          serviceImpl.getLeader((tenure.v1.GetLeaderRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.GetLeaderResponse>) responseObserver);
          break;
        case METHODID_LIST_GROUPS:
          serviceImpl.listGroups((tenure.v1.ListGroupsRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.ListGroupsResponse>) responseObserver);
          break;
        case METHODID_CHECK_TOKEN:
          serviceImpl.checkToken((tenure.v1.CheckTokenRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.CheckTokenResponse>) responseObserver);
          break;
        case METHODID_TRANSFER:
          serviceImpl.transfer((tenure.v1.TransferRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.TransferResponse>) responseObserver);
          break;
        case METHODID_EVICT:
          serviceImpl.evict((tenure.v1.EvictRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.EvictResponse>) responseObserver);
          break;
        case METHODID_GET_CLUSTER:
          serviceImpl.getCluster((tenure.v1.GetClusterRequest) request,
              (io.grpc.stub.StreamObserver<tenure.v1.GetClusterResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_SESSION:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.session(
              (io.grpc.stub.StreamObserver<tenure.v1.SessionResponse>) responseObserver);
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getSessionMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              tenure.v1.SessionRequest,
              tenure.v1.SessionResponse>(
                service, METHODID_SESSION)))
        .addMethod(
          getObserveMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              tenure.v1.ObserveRequest,
              tenure.v1.ObserveResponse>(
                service, METHODID_OBSERVE)))
        .addMethod(
          getGetLeaderMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              tenure.v1.GetLeaderRequest,
              tenure.v1.GetLeaderResponse>(
                service, METHODID_GET_LEADER)))
        .addMethod(
          getListGroupsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              tenure.v1.ListGroupsRequest,
              tenure.v1.ListGroupsResponse>(
                service, METHODID_LIST_GROUPS)))
        .addMethod(
          getCheckTokenMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              tenure.v1.CheckTokenRequest,
              tenure.v1.CheckTokenResponse>(
                service, METHODID_CHECK_TOKEN)))
        .addMethod(
          getTransferMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              tenure.v1.TransferRequest,
              tenure.v1.TransferResponse>(
                service, METHODID_TRANSFER)))
        .addMethod(
          getEvictMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              tenure.v1.EvictRequest,
              tenure.v1.EvictResponse>(
                service, METHODID_EVICT)))
        .addMethod(
          getGetClusterMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              tenure.v1.GetClusterRequest,
              tenure.v1.GetClusterResponse>(
                service, METHODID_GET_CLUSTER)))
        .build();
  }

  private static abstract class LeadershipBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    LeadershipBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return tenure.v1.LeadershipOuterClass.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("Leadership");
    }
  }

  private static final class LeadershipFileDescriptorSupplier
      extends LeadershipBaseDescriptorSupplier {
    LeadershipFileDescriptorSupplier() {}
  }

  private static final class LeadershipMethodDescriptorSupplier
      extends LeadershipBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    LeadershipMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (LeadershipGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new LeadershipFileDescriptorSupplier())
              .addMethod(getSessionMethod())
              .addMethod(getObserveMethod())
              .addMethod(getGetLeaderMethod())
              .addMethod(getListGroupsMethod())
              .addMethod(getCheckTokenMethod())
              .addMethod(getTransferMethod())
              .addMethod(getEvictMethod())
              .addMethod(getGetClusterMethod())
              .build();
        }
      }
    }
    return result;
  }
}
