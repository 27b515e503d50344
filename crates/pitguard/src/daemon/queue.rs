//! The one way to reach the owner. Handles keep it private, so each kind of caller can do only
//! what its handle offers.

use pitguard_core::engine::Reply;
use pitguard_core::runtime::Answer;
use pitguard_model::value::Now;
use tokio::sync::{mpsc, oneshot};

use super::host::Client;
use super::owner::Owner;

/// More than there can be connections, each of which has one request in hand. The owner empties
/// the queue in every turn, so no request, getting out included, waits behind more than one sync.
const CAPACITY: usize = 1024;

pub(super) type Job = Box<dyn FnOnce(&mut Owner, Now) + Send>;

/// The daemon is shutting down.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the daemon is shutting down")]
pub struct Stopped;

#[derive(Clone)]
pub(super) struct Queue(mpsc::Sender<Job>);

impl Queue {
    pub(super) fn new() -> (Self, mpsc::Receiver<Job>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    /// Has the owner run `job`, whatever becomes of the caller afterwards.
    pub(super) async fn tell(
        &self,
        job: impl FnOnce(&mut Owner, Now) + Send + 'static,
    ) -> Result<(), Stopped> {
        self.0.send(Box::new(job)).await.map_err(|_| Stopped)
    }

    /// The same, and gives the job's result once all that it recorded is committed.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Owner, Now) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (sender, receiver) = oneshot::channel();
        self.tell(|owner, now| {
            let result = job(owner, now);
            owner.after_commit.push(Box::new(|| drop(sender.send(result))));
        })
        .await?;
        receiver.await.map_err(|_| Stopped)
    }

    /// Follows the engine's reply to its end.
    pub(super) async fn follow(
        &self,
        job: impl FnOnce(&mut Owner, Now) -> Reply + Send + 'static,
    ) -> Result<Answer, Stopped> {
        let answer = self.call(|owner, now, client| {
            let reply = job(owner, now);
            owner.runtime.follow(now, reply, client);
        });
        answer.await?.ok_or(Stopped)
    }

    /// Waits for the answer to the client that `job` is given. It is `None` if the job drops that.
    pub(super) async fn call(
        &self,
        job: impl FnOnce(&mut Owner, Now, Client) + Send + 'static,
    ) -> Result<Option<Answer>, Stopped> {
        let (client, receiver) = oneshot::channel();
        self.tell(|owner, now| job(owner, now, client)).await?;
        match receiver.await {
            Err(_) if self.0.is_closed() => Err(Stopped),
            answer => Ok(answer.ok()),
        }
    }
}
