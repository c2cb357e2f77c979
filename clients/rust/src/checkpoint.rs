//! A group's checkpoint: one small durable value, which only its leader may write.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use tonic::Code;

use crate::{Checkpoint, Client, Error, Result, Term, proto};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Numbers all saves of this process, so that the broker can drop one that a later save has overtaken.
static LAST_SEQUENCE: AtomicU64 = AtomicU64::new(0);

impl Client {
    /// A group's checkpoint, as anyone may look at it. A leader uses [`Term::checkpoint`] instead.
    pub async fn checkpoint(&self, group: &str) -> Result<Option<Checkpoint>> {
        self.get_checkpoint(group, 0).await
    }

    async fn get_checkpoint(&self, group: &str, token: u64) -> Result<Option<Checkpoint>> {
        let request = proto::GetCheckpointRequest { group: group.into(), token };
        Ok(self.ask(None, request, |mut stub, it| async move { stub.get_checkpoint(it).await }).await?.checkpoint)
    }
}

impl Term {
    /// The value that was last saved in this group, by this term or an earlier one. No save of an earlier term can take
    /// effect after this has returned. It fails like [`Term::save`].
    pub async fn checkpoint(&self) -> Result<Option<String>> {
        let found = self.while_valid(|| self.client().get_checkpoint(self.group(), self.token())).await?;
        Ok(found.map(|checkpoint| checkpoint.value))
    }

    /// Replaces the group's checkpoint with up to 4,096 bytes, and returns when they are on the store's disk. It works
    /// until the term is over, also after the stop signal, and keeps trying while no broker is available.
    ///
    /// The error's code is `Aborted` if the term is over. A save that has failed may still have taken effect, but
    /// never after a later save or a successor's read.
    pub async fn save(&self, value: impl Into<String>) -> Result<()> {
        let (group, sequence) = (self.group().into(), LAST_SEQUENCE.fetch_add(1, SeqCst) + 1);
        let request = proto::SaveCheckpointRequest { group, token: self.token(), value: value.into(), sequence };
        let send = |mut stub: crate::Stub, it| async move { stub.save_checkpoint(it).await };
        self.while_valid(|| self.client().ask(None, request.clone(), send)).await.map(drop)
    }

    /// Repeats a call while no broker is available, until the term is over.
    async fn while_valid<T, F: Future<Output = Result<T>>>(&self, call: impl Fn() -> F) -> Result<T> {
        let attempts = async {
            loop {
                match call().await {
                    Err(error) if error.code() == Code::Unavailable => tokio::time::sleep(RETRY_PAUSE).await,
                    outcome => return outcome,
                }
            }
        };
        tokio::select! {
            biased;
            _ = self.ended() => Err(Error::TermOver { group: self.group().into(), token: self.token() }),
            outcome = attempts => outcome,
        }
    }
}
