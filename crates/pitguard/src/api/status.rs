//! The HTTP status that goes with each answer. Over MCP, any but 2xx is an error result.

use axum::http::StatusCode;
use pitguard_core::runtime::Answer;

pub(super) fn of_answer(answer: &Answer) -> StatusCode {
    match answer {
        Answer::View(_) => StatusCode::OK,
        Answer::Outcome(outcome) => StatusCode::from_u16(outcome.http_status()).unwrap_or_default(),
    }
}
