package tenure.spring;

import java.util.List;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.integration.leader.Candidate;
import org.springframework.integration.leader.event.OnGrantedEvent;
import org.springframework.integration.leader.event.OnRevokedEvent;
import org.springframework.integration.support.SmartLifecycleRoleController;
import tenure.client.Term;

/**
 * Grants and revokes a role of Spring Integration: first to its {@code Candidate} beans, and then
 * as an event, on which Spring Integration starts or stops the role's endpoints.
 */
final class Role implements Election.Duty {
  private static final Log LOG = LogFactory.getLog(Leadership.class);

  private final String name;
  private final Election election;
  private final Leadership source;
  private final ApplicationContext application;

  // These are looked up for each grant, since a closing application may refuse to give beans out.
  private List<Candidate> candidates = List.of();
  private List<SmartLifecycleRoleController> controllers = List.of();

  private Role(String name, Election election, Leadership source, ApplicationContext application) {
    this.name = name;
    this.election = election;
    this.source = source;
    this.application = application;
  }

  static void add(String name, String group, Leadership source, ApplicationContext application) {
    Election election = source.election(group);
    election.duties.add(new Role(name, election, source, application));
  }

  @Override
  public void begin(Term term) throws InterruptedException {
    controllers = application.getBeanProvider(SmartLifecycleRoleController.class).stream().toList();
    candidates =
        application
            .getBeanProvider(Candidate.class)
            .orderedStream()
            .filter(candidate -> name.equals(candidate.getRole()))
            .toList();
    TenureContext context = new TenureContext(name, term, election);
    for (Candidate candidate : candidates) {
      candidate.onGranted(context);
    }
    if (!succeeds(() -> application.publishEvent(new OnGrantedEvent(source, context, name)))) {
      controllers.forEach(controller -> controller.startLifecyclesInRole(name));
    }
  }

  @Override
  public void end(Term term) {
    TenureContext context = new TenureContext(name, term, election);
    candidates.forEach(candidate -> succeeds(() -> candidate.onRevoked(context)));
    if (!succeeds(() -> application.publishEvent(new OnRevokedEvent(source, context, name)))) {
      controllers.forEach(controller -> controller.stopLifecyclesInRole(name));
    }
  }

  /**
   * A listener that throws keeps the event from all later ones, the role's controller among them.
   */
  private boolean succeeds(Runnable listeners) {
    try {
      listeners.run();
      return true;
    } catch (RuntimeException | Error thrown) {
      LOG.error("A listener of the role " + name + " has failed", thrown);
      return false;
    }
  }
}
