package tenure.spring;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.util.StringUtils;
import tenure.client.ClientBuilder;
import tenure.client.TenureClient;

/**
 * The properties under {@code tenure}. An unknown one is an error, because instances that fell back
 * to a broker on their own host might each lead.
 *
 * @param brokers HOST, HOST:PORT or unix:PATH for each broker. The default is the variable
 *     TENURE_BROKER, else 127.0.0.1:7470.
 * @param id This instance's label. The default is HOSTNAME:PID.
 * @param lease How long a dead leader holds up its group. The default is 5s.
 * @param stopMargin How long work gets to stop when renewals fail. The default is a fifth of the
 *     lease.
 * @param clusterId Refuse brokers of any other cluster.
 * @param tieToProcess On a Unix socket on Linux, fail over as soon as this process exits.
 * @param tls Use TLS. Any of the PEM files implies it.
 * @param tlsCa A PEM file with the certificates to trust.
 * @param tlsCert A PEM file with this client's certificate.
 * @param tlsKey A PEM file with that certificate's PKCS #8 key.
 * @param bearerToken Sent with each call.
 * @param bearerTokenFile A file with that token, which is read again for each connection.
 * @param roles For each role of Spring Integration, the group whose leader is granted it.
 */
@ConfigurationProperties(prefix = "tenure", ignoreUnknownFields = false)
public record TenureProperties(
    List<String> brokers,
    String id,
    Duration lease,
    Duration stopMargin,
    String clusterId,
    @DefaultValue("true") boolean tieToProcess,
    boolean tls,
    String tlsCa,
    String tlsCert,
    String tlsKey,
    String bearerToken,
    String bearerTokenFile,
    @DefaultValue Map<String, String> roles) {

  ClientBuilder toBuilder() {
    return TenureClient.builder()
        .brokers(brokers == null ? null : String.join(",", brokers))
        .id(StringUtils.hasText(id) ? id : null)
        .lease(lease)
        .stopMargin(stopMargin)
        .clusterId(clusterId)
        .tieToProcess(tieToProcess)
        .tls(tls)
        .tlsCa(file(tlsCa))
        .tlsIdentity(file(tlsCert), file(tlsKey))
        .bearerToken(bearerToken)
        .bearerTokenFile(file(bearerTokenFile));
  }

  /** Leaves the bearer token out. */
  @Override
  public String toString() {
    return "TenureProperties[brokers=" + brokers + ", id=" + id + ", roles=" + roles + "]";
  }

  private static Path file(String name) {
    return StringUtils.hasText(name) ? Path.of(name) : null;
  }
}
