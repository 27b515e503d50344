//! `GET /v1/events`: decisions, order changes and fills as they are committed.

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{StreamExt, stream};
use pitguard_core::access::Agent;
use pitguard_core::record::{JournalEntry, Record};

use super::Problem;
use crate::daemon::Session;

/// The stream ends when its reader falls behind or its token is revoked, so it never has a gap.
pub(super) async fn stream(session: Session) -> Result<impl IntoResponse, Problem> {
    let commits = stream::unfold((session.subscribe()?, session), async |(mut feed, session)| {
        let committed = feed.recv().await.ok()?;
        session.confirm().await.ok()?;
        let entries = committed.entries.iter();
        let events: Vec<_> = entries.filter_map(|entry| event(session.agent(), entry)).collect();
        Some((stream::iter(events), (feed, session)))
    });
    let opening = stream::iter([Ok(Event::default().comment("subscribed"))]);
    Ok(Sse::new(opening.chain(commits.flatten())).keep_alive(KeepAlive::default()))
}

fn event(agent: &Agent, entry: &JournalEntry) -> Option<Result<Event, axum::Error>> {
    let visible = match &entry.record {
        Record::Decision(decision) if decision.account.is_none() => {
            decision.agent.name() == agent.name
        }
        Record::Decision(_)
        | Record::ActionDropped { .. }
        | Record::OrderUpdate { .. }
        | Record::OrderStatus { .. }
        | Record::CommandFailed { .. }
        | Record::Reconcile { .. }
        | Record::CloseEnded { .. }
        | Record::Execution(_) => entry.record.account().is_some_and(|it| agent.may_see(it)),
        _ => false,
    };
    let mut json = visible.then(|| serde_json::to_value(entry))?.ok()?;
    // The facts tell of other accounts too.
    json.as_object_mut()?.remove("facts");
    Some(Event::default().event(json["type"].as_str()?).json_data(&json))
}
