package tenure.spring;

import org.springframework.integration.leader.Context;
import tenure.client.Term;

/** The context of a role's events and of its {@code Candidate}. */
public final class TenureContext implements Context {
  private final String role;
  private final Term term;
  private final Election election;

  TenureContext(String role, Term term, Election election) {
    this.role = role;
    this.term = term;
    this.election = election;
  }

  /** The term in which the role was granted, with its token and checkpoint. Do not close it. */
  public Term getTerm() {
    return term;
  }

  /** Whether this instance leads now, in this term or a later one. */
  @Override
  public boolean isLeader() {
    return election.isLeader();
  }

  @Override
  public void yield() {
    election.stepDown();
  }

  @Override
  public String getRole() {
    return role;
  }

  @Override
  public String toString() {
    return "TenureContext{role=" + role + ", token=" + term.getToken() + "}";
  }
}
