//! The REST routes, made from the table of operations.

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Query, Request};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use pitguard_core::request::Operation;
use pitguard_core::runtime::Answer;
use pitguard_model::refusal::ReasonCode;
use serde_json::{Value, json};

use super::Problem;
use super::guard::read_body;
use super::route::{Route, tool_path};
use crate::daemon::{AgentHandle, Arguments, Session};

type Pairs = Vec<(String, String)>;

pub(super) fn routes() -> Router<AgentHandle> {
    let mut router = Router::new().route("/v1/kill", post(kill));
    for &operation in Operation::ALL {
        let by_body = post(move |session, request| with_body(operation, session, request));
        let by_address = get(move |session, path, uri| with_pairs(operation, session, path, uri));
        let Route { method, path } = Route::of(operation);
        let usual = if method == Method::GET { by_address } else { by_body.clone() };
        router = router.route(path, usual).route(&tool_path(operation), by_body);
    }
    router
}

async fn with_body(
    operation: Operation,
    session: Session,
    request: Request,
) -> Result<Response, Problem> {
    // An argument in the address, such as `?dry_run=true`, must not be silently ignored.
    if request.uri().query().is_some_and(|query| !query.is_empty()) {
        let refusal = ReasonCode::InvalidRequest.because("put every argument in the JSON body");
        return Ok(respond(&session.call(operation, Arguments::Refused(refusal)).await?));
    }
    match read_body(&session, request.into_body()).await {
        Ok(body) => Ok(respond(&session.call(operation, Arguments::Json(&body)).await?)),
        Err(problem) => {
            let refusal = ReasonCode::InvalidRequest.because(problem.to_string());
            session.call(operation, Arguments::Refused(refusal)).await?;
            Err(problem)
        }
    }
}

async fn with_pairs(
    operation: Operation,
    session: Session,
    path: Result<Path<Pairs>, PathRejection>,
    uri: Uri,
) -> Result<Response, Problem> {
    session.wait_turn(uri.path_and_query().map_or(0, |it| it.as_str().len())).await;
    let arguments = match (path, Query::<Pairs>::try_from_uri(&uri)) {
        (Ok(Path(path)), Ok(Query(query))) => Arguments::Pairs([path, query].concat()),
        _ => Arguments::Refused(ReasonCode::InvalidRequest.because("the path must be UTF-8")),
    };
    Ok(respond(&session.call(operation, arguments).await?))
}

/// Whoever calls this wants trading stopped, so no fault in the body stands in the way.
async fn kill(session: Session, body: Body) -> Result<Json<Value>, Problem> {
    let body = read_body(&session, body).await.unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    session.kill(body["reason"].as_str().unwrap_or("no reason given")).await?;
    Ok(Json(json!({"status": "DONE", "kill_engaged": true})))
}

fn respond(answer: &Answer) -> Response {
    let mut json = Vec::with_capacity(512);
    if serde_json::to_writer(&mut json, answer).is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    let mut response = (super::status::of_answer(answer), Body::from(json)).into_response();
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if let Answer::Outcome(outcome) = answer
        && let Some(seconds) = outcome.retry_after_s
    {
        headers.insert(header::RETRY_AFTER, seconds.into());
    }
    response
}
