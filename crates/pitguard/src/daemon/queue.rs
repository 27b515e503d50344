//! The one way to reach the owner. Handles keep it private, so each kind of caller can do only
//! what its handle offers.

use pitguard_core::engine::Reply;
use pitguard_model::value::Now;
use tokio::sync::{mpsc, oneshot};

use super::owner::Owner;
use super::waiting::Answer;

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
            owner.waiting.after_commit(|| drop(sender.send(result)));
        })
        .await?;
        receiver.await.map_err(|_| Stopped)
    }

    /// Follows the engine's reply to its end. The answer is `None` if the job gave no reply.
    pub(super) async fn follow(
        &self,
        job: impl FnOnce(&mut Owner, Now) -> Option<Reply> + Send + 'static,
    ) -> Result<Option<Answer>, Stopped> {
        let (sender, receiver) = oneshot::channel();
        self.tell(|owner, now| {
            if let Some(reply) = job(owner, now) {
                owner.waiting.add(now, reply, sender);
            }
        })
        .await?;
        match receiver.await {
            Err(_) if self.0.is_closed() => Err(Stopped),
            answer => Ok(answer.ok()),
        }
    }
}
