//! A request as it arrived, by whichever transport.

use pitguard_model::refusal::{ReasonCode, Refusal};
use serde_json::{Map, Value};

use super::{BODY_BYTES_MAX, Operation};

/// How much of a request the journal keeps.
const RECEIVED_BYTES_MAX: usize = 4096;

/// An operation with its arguments, unread. Making one never fails: a fault is kept for
/// [`read`](super::read), so that a malformed request is journaled like any other.
#[derive(Clone, Debug)]
pub struct Call {
    operation: Operation,
    json: String,
    fault: Option<Refusal>,
}

impl Call {
    /// The call that a request's body makes.
    pub fn from_json(operation: Operation, body: &[u8]) -> Self {
        match str::from_utf8(body) {
            Ok(json) => Self::new(operation, json.trim_start_matches('\u{feff}').into()),
            Err(_) => Self {
                operation,
                json: String::from_utf8_lossy(body).into(),
                fault: Some(ReasonCode::InvalidRequest.because("the request must be UTF-8 text")),
            },
        }
    }

    /// From an MCP tool call's arguments.
    pub fn from_map(operation: Operation, arguments: Map<String, Value>) -> Self {
        Self::new(operation, serde_json::to_string(&arguments).unwrap_or_default())
    }

    /// From the parameters of a path and a query. A repeated one stays repeated.
    pub fn from_pairs(
        operation: Operation,
        pairs: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let member = |(key, value)| format!("{}:{}", Value::String(key), Value::String(value));
        let members: Vec<_> = pairs.into_iter().map(member).collect();
        Self::new(operation, format!("{{{}}}", members.join(",")))
    }

    /// A request that the transport would not read.
    pub fn refused(operation: Operation, refusal: Refusal) -> Self {
        Self { operation, json: String::new(), fault: Some(refusal) }
    }

    fn new(operation: Operation, json: String) -> Self {
        let fault = (json.len() > BODY_BYTES_MAX).then(|| {
            let detail = format!("the request has {} bytes, limit {BODY_BYTES_MAX}", json.len());
            ReasonCode::InvalidRequest.because(detail)
        });
        Self { operation, json, fault }
    }

    /// The operation that is called.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// How many bytes its arguments have.
    pub fn size(&self) -> usize {
        self.json.len()
    }

    /// The arguments as they came, cut at 4 KiB.
    pub fn received(&self) -> &str {
        &self.json[..self.json.floor_char_boundary(RECEIVED_BYTES_MAX)]
    }

    pub(super) fn json(&self) -> Result<&str, Refusal> {
        self.fault.clone().map_or(Ok(&self.json), Err)
    }
}
