package tenure.client;

/**
 * A listener in Curator's form. Override one of the two {@code takeLeadership} methods. With the
 * one that takes the client, {@link LeaderSelector#getTerm} gives the token and the checkpoint.
 */
public abstract class LeaderSelectorListenerAdapter implements LeaderSelectorListener {
  /** See {@link LeaderSelectorListener#takeLeadership}. */
  public void takeLeadership(TenureClient client) throws Exception {
    throw new UnsupportedOperationException(getClass().getName() + " must override takeLeadership");
  }

  @Override
  public void takeLeadership(Term term) throws Exception {
    takeLeadership(term.getClient());
  }
}
