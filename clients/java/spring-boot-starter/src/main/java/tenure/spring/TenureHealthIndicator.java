package tenure.spring;

import java.util.Collection;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import tenure.client.TenureClient;

/** An instance is up if it could lead, whether or not it does. The check does no I/O. */
record TenureHealthIndicator(TenureClient client, Leadership leadership)
    implements HealthIndicator {
  @Override
  public Health health() {
    boolean isConnected = client.isConnected();
    Collection<Election> elections = leadership.elections();
    Map<String, Object> groups = new TreeMap<>();
    elections.forEach(election -> groups.put(election.group, election.describe()));
    boolean canLead = isConnected && elections.stream().noneMatch(Election::hasFailed);
    Health.Builder health = canLead ? Health.up() : Health.down();
    health.withDetail("id", client.getId()).withDetail("connected", isConnected);
    client.getConnectionError().ifPresent(error -> health.withDetail("error", error.getMessage()));
    return health.withDetail("groups", groups).build();
  }
}
