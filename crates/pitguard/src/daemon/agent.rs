//! All that an agent can ask of the owner.

use std::sync::Arc;

use pitguard_core::access::{Caller, Keyring};
use pitguard_core::request::{Call, Operation};
use pitguard_core::runtime::{Answer, Committed};
use pitguard_core::state::Kill;
use pitguard_model::refusal::Refusal;
use tokio::sync::{broadcast, watch};

use super::owner::{Feed, Owner};
use super::queue::{Queue, Stopped};
use super::secrets::Secrets;

/// The API's hold on the daemon. It is good for nothing but signing in.
#[derive(Clone)]
pub struct AgentHandle(Arc<Shared>);

struct Shared {
    queue: Queue,
    secrets: Secrets,
    keyring: watch::Receiver<Keyring>,
    feed: broadcast::WeakSender<Arc<Committed>>,
}

/// Why an agent gets no answer from the engine.
#[derive(Clone, Copy, Debug)]
pub enum Unanswered {
    /// Its token is wrong or revoked.
    BadToken,
    /// The daemon is shutting down.
    Stopped,
}

impl From<Stopped> for Unanswered {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

/// A call's arguments as the transport got them.
pub enum Arguments<'a> {
    /// A JSON body.
    Json(&'a [u8]),
    /// The parameters of a path and a query.
    Pairs(Vec<(String, String)>),
    /// None, because the transport would not read them.
    Refused(Refusal),
}

/// An agent whose token was good when its request began.
#[derive(Clone)]
pub struct Session {
    shared: Arc<Shared>,
    caller: Caller,
}

impl AgentHandle {
    pub(super) fn new(queue: Queue, secrets: Secrets, owner: &Owner) -> Self {
        let (keyring, feed) = (owner.copies.keyring.subscribe(), owner.feed.downgrade());
        Self(Arc::new(Shared { queue, secrets, keyring, feed }))
    }

    /// The session of the agent that holds `token`. A wrong token costs the owner nothing.
    pub fn sign_in(&self, token: &str) -> Result<Session, Unanswered> {
        let caller = self.0.keyring.borrow().authenticate(token).ok_or(Unanswered::BadToken)?;
        Ok(Session { shared: self.0.clone(), caller })
    }
}

impl Session {
    /// Who it is, and which accounts it may see.
    pub fn agent(&self) -> &Caller {
        &self.caller
    }

    /// Checks that the token has not been revoked since.
    pub async fn confirm(&self) -> Result<(), Unanswered> {
        let caller = self.caller.clone();
        let is_good = self.shared.queue.ask(move |owner, _| owner.engine().state().knows(&caller));
        is_good.await?.then_some(()).ok_or(Unanswered::BadToken)
    }

    /// Runs one operation, and waits for the broker as long as its arguments say.
    pub async fn call(
        &self,
        operation: Operation,
        arguments: Arguments<'_>,
    ) -> Result<Answer, Unanswered> {
        let secrets = &self.shared.secrets;
        let call = match arguments {
            Arguments::Json(body) => Call::from_json(operation, &secrets.mask_json(body)),
            Arguments::Pairs(pairs) => {
                let mask = |text: String| secrets.mask_text(&text);
                Call::from_pairs(operation, pairs.into_iter().map(|(k, v)| (mask(k), mask(v))))
            }
            Arguments::Refused(refusal) => Call::refused(operation, refusal),
        };
        let caller = self.caller.clone();
        let answer = self.shared.queue.call(move |owner, now, client| {
            // A body can take any time to arrive, and its token may have been revoked meanwhile.
            if owner.engine().state().knows(&caller) {
                owner.runtime.call(now, &mut owner.host, &caller, call, client);
            }
        });
        answer.await?.ok_or(Unanswered::BadToken)
    }

    /// Engages the kill switch. Any agent may, and no allowance limits it.
    pub async fn kill(&self, reason: &str) -> Result<(), Unanswered> {
        let by = format!("{}{}", Kill::BY_AGENT, self.caller.name);
        let reason = self.shared.secrets.mask_text(reason);
        Ok(self.shared.queue.kill(by, reason, false).await?)
    }

    /// Every commit from now on, for all accounts.
    pub fn subscribe(&self) -> Result<Feed, Unanswered> {
        Ok(self.shared.feed.upgrade().ok_or(Stopped)?.subscribe())
    }
}
