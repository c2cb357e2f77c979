package tenure.client;

import io.grpc.netty.shaded.io.netty.handler.ssl.SslContext;
import java.time.Duration;
import java.util.List;

/** A client's checked options. The cluster id, the TLS context and the token may be null. */
record Settings(
    List<Address> addresses,
    String id,
    Duration lease,
    Duration stopMargin,
    String clusterId,
    boolean tieToProcess,
    SslContext tls,
    String bearerToken) {}
