//! Waiting for the lead with a limit.

use std::time::Duration;

use tokio::time::timeout;

use crate::{Candidacy, Candidate, Client, Error, Result, Term, clock::Time, session::Session};

/// However short the limit, a broker gets this long to say who leads.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

impl Client {
    /// Like [`Client::lead`], but gives up and returns `None` if another still leads after `wait`. With zero it still
    /// wins a vacant group. If no broker has said either within `wait` or 5 s, whichever is longer, it fails with the
    /// code `Unavailable`.
    pub async fn try_lead(&self, candidate: impl Into<Candidate>, wait: Duration) -> Result<Option<Term>> {
        let candidacy = self.candidacy(candidate);
        if candidacy.elected_within(wait).await? { candidacy.term().await.map(Some) } else { Ok(None) }
    }
}

impl Candidacy {
    /// The wait of [`Client::try_lead`]: `true` once [`Candidacy::term`] has a term, and `false` if another leads.
    pub async fn elected_within(&self, wait: Duration) -> Result<bool> {
        let seat = &self.0;
        let another_leads = async {
            tokio::time::sleep(wait).await;
            let rest = TIME_TO_ANSWER.saturating_sub(wait);
            // What a broker has said is outdated once the lease has run out.
            let is_behind = || seat.connection().with(has_lease) && seat.status().waiting;
            timeout(rest, seat.until(|| is_behind().then_some(()))).await
        };
        tokio::select! {
            biased;
            token = seat.until(|| self.outcome()) => token.map(|_| true),
            verdict = another_leads => verdict.map(|()| false).map_err(|_| no_answer(&seat.client)),
        }
    }
}

fn no_answer(client: &Client) -> Error {
    client.connection_error().unwrap_or_else(|| {
        let cause = client.refusal().map_or_else(|| "it has not said who leads".into(), |refusal| refusal.to_string());
        Error::unreachable(&client.connection().brokers.place(0).authority(), cause)
    })
}

fn has_lease(session: &mut Session, now: Time) -> bool {
    session.deadline().is_some_and(|deadline| now < deadline)
}
