//! MCP over HTTP, inside the daemon: stateless, with plain JSON replies.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any};
use pitguard_core::request::Operation;
use rmcp::ErrorData;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};

use super::{Backend, Context, Lifted, Server, lift_arguments};
use crate::api::guard::read_body;
use crate::api::{Problem, status};
use crate::daemon::{AgentHandle, Arguments, Session};

pub(in crate::api) fn route() -> MethodRouter<AgentHandle> {
    // `Host` and `Origin` are checked for all routes alike, before this one is reached.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = Arc::new(StreamableHttpService::new(|| Ok(Server(InDaemon)), sessions, config));
    any(move |session: Session, request: Request| async move {
        let (mut parts, body) = request.into_parts();
        let (message, arguments) = lift_arguments(read_body(&session, body).await.map_err(unread)?);
        parts.extensions.insert((session, arguments));
        let response = service.handle(Request::from_parts(parts, Body::from(message))).await;
        Ok::<_, (StatusCode, Json<Value>)>(response.into_response())
    })
}

/// An MCP client shows why a message was not read only if it is told as a JSON-RPC error.
fn unread(problem: Problem) -> (StatusCode, Json<Value>) {
    let error = ErrorData::invalid_request(problem.to_string(), Some(problem.body()));
    (problem.status_and_code().0, Json(json!({"jsonrpc": "2.0", "id": null, "error": error})))
}

struct InDaemon;

/// What the route put in the request for the call.
fn brought(context: &Context) -> Option<&(Session, Lifted)> {
    context.extensions.get::<Parts>()?.extensions.get()
}

impl Backend for InDaemon {
    fn arguments(context: &Context) -> Option<&Lifted> {
        brought(context).map(|(_, arguments)| arguments)
    }

    async fn call(&self, operation: Operation, context: &Context) -> Result<String, String> {
        let refusal = |problem: Problem| problem.body().to_string();
        let (session, Lifted(arguments)) =
            brought(context).ok_or_else(|| refusal(Problem::BadToken))?;
        let answer = session.call(operation, Arguments::Json(arguments)).await;
        let answer = answer.map_err(|why| refusal(why.into()))?;
        let json = serde_json::to_string(&answer).unwrap_or_default();
        if status::of_answer(&answer).is_success() { Ok(json) } else { Err(json) }
    }
}
