package tenure.client;

import io.grpc.ClientInterceptor;
import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.netty.shaded.io.netty.channel.EventLoop;
import io.grpc.netty.shaded.io.netty.channel.nio.NioEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioDomainSocketChannel;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioSocketChannel;
import io.grpc.netty.shaded.io.netty.handler.ssl.SslContext;
import io.grpc.netty.shaded.io.netty.util.concurrent.DefaultThreadFactory;
import java.net.UnixDomainSocketAddress;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;

/**
 * A client's own thread, "the loop", and the connections that it serves. The session runs on the
 * same thread, so it needs no locks, and a message reaches the socket without a switch of threads.
 */
final class Transport implements Executor {
  // Its successor is missing from the older gRPC versions that an application's BOM may impose.
  @SuppressWarnings("deprecation")
  private final EventLoop loop =
      new NioEventLoopGroup(1, new DefaultThreadFactory("tenure-session", true)).next();

  private final SslContext tls;

  Transport(SslContext tls) {
    this.tls = tls;
  }

  /** Makes a channel with a connection of its own, whose callbacks run on the loop. */
  ManagedChannel connect(Address address, ClientInterceptor headers) {
    NettyChannelBuilder builder;
    if (address.socket() == null) {
      builder =
          NettyChannelBuilder.forAddress(address.host(), address.port())
              .channelType(NioSocketChannel.class)
              .withOption(ChannelOption.TCP_NODELAY, true)
              .proxyDetector(target -> null);
    } else {
      builder =
          NettyChannelBuilder.forAddress(UnixDomainSocketAddress.of(address.socket()))
              .channelType(NioDomainSocketChannel.class, UnixDomainSocketAddress.class)
              .withOption(ChannelOption.SO_KEEPALIVE, null)
              .overrideAuthority("localhost");
    }
    boolean secure = tls != null && address.socket() == null;
    return (secure ? builder.sslContext(tls) : builder.usePlaintext())
        .eventLoopGroup(loop)
        .executor(this)
        .intercept(headers)
        .disableRetry()
        .disableServiceConfigLookUp()
        .maxInboundMessageSize(Integer.MAX_VALUE)
        .build();
  }

  @Override
  public void execute(Runnable task) {
    try {
      loop.execute(task);
    } catch (RejectedExecutionException closed) {
      // Every term has ended and every connection is closed: nothing is left for the task to do.
    }
  }

  /** Only for the loop. */
  Future<?> schedule(long nanos, Runnable task) {
    return loop.isShuttingDown()
        ? CompletableFuture.completedFuture(null)
        : loop.schedule(() -> execute(task), nanos, TimeUnit.NANOSECONDS);
  }

  /** Ends the thread, once the closed channels have gone quiet. */
  void close() {
    loop.parent().shutdownGracefully(200, 2000, TimeUnit.MILLISECONDS);
  }
}
