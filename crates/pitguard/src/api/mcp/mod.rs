//! The MCP server. Its tools come from the table of operations, and their arguments go to the
//! engine unread, so that a bad one is refused and journaled as it is over REST.

mod abridge;
pub(super) mod http;
mod relay;
mod stdio;

use axum::body::Bytes;
use pitguard_core::request::{Operation, is_verbose};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use relay::{Target, authority_of};
pub use stdio::serve_stdio;

/// What a model is told before it sees any tool.
pub(super) const INSTRUCTIONS: &str = "\
pitguard stands between you and a broker, and checks each order against limits that a person has \
set. You cannot change them. Call get_accounts first for the exact account and instrument names, \
and get_guardrail_status or check_order before you size a trade. Every answer to a write has a \
`status`. BLOCKED means that nothing was sent: `detail` says what would pass, and the same request \
is worth repeating only after `retry_after_s`. Never place an order again while it is HELD, \
SUBMITTED or TIMED_OUT; follow it with get_orders. Give each write an `idempotency_key` and repeat \
that key when you retry. Say why you trade in `reason`. To get out, use reduce_position, \
close_position or flatten_account, which work under every limit and the kill switch. Answers leave \
out what is unset, unless you pass `verbose`. A null figure is unknown, not zero.";

type Context = RequestContext<RoleServer>;

/// Where tool calls go.
trait Backend: Send + Sync + 'static {
    /// The call's [`Lifted`] arguments, which its transport has put in the context.
    fn arguments(context: &Context) -> Option<&Lifted>;

    /// Gives the JSON of a success or of a refusal.
    fn call(
        &self,
        operation: Operation,
        context: &Context,
    ) -> impl Future<Output = Result<String, String>> + Send;
}

/// A tool call's arguments as they were sent.
#[derive(Clone)]
struct Lifted(Bytes);

/// Takes the arguments out of a message before the SDK reads it, and leaves `{}` in their place.
/// The SDK would hide a repeated key, and refuse what is not an object without our knowing.
fn lift_arguments(message: Bytes) -> (Bytes, Lifted) {
    #[derive(Deserialize)]
    struct Message<'a> {
        #[serde(borrow)]
        params: Params<'a>,
    }
    #[derive(Deserialize)]
    struct Params<'a> {
        #[serde(borrow, default, deserialize_with = "even_null")]
        arguments: Option<&'a RawValue>,
    }
    fn even_null<'a, D: serde::Deserializer<'a>>(
        from: D,
    ) -> Result<Option<&'a RawValue>, D::Error> {
        Deserialize::deserialize(from).map(Some)
    }
    let none = Bytes::from_static(b"{}");
    match serde_json::from_slice::<Message>(&message).map(|it| it.params.arguments) {
        Ok(Some(raw)) => {
            let start = raw.get().as_ptr().addr() - message.as_ptr().addr();
            let end = start + raw.get().len();
            let rest = [&message[..start], &none, &message[end..]].concat();
            (
                rest.into(),
                Lifted(if raw.get() == "null" { none } else { message.slice(start..end) }),
            )
        }
        Ok(None) => (message, Lifted(none)),
        // If this is a call at all, it repeats `params` or `arguments`, and must be refused.
        Err(_) => (message, Lifted(Bytes::new())),
    }
}

struct Server<B>(B);

impl<B: Backend> ServerHandler for Server<B> {
    fn get_info(&self) -> ServerConfig {
        // Prompts and resources are empty lists: some clients ask for them regardless.
        let offered =
            ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools();
        ServerConfig::new(offered.build())
            .with_server_info(Implementation::new("pitguard", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(Operation::ALL.iter().copied().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        CallToolRequestParams { name, .. }: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let operation = Operation::from_name(&name).ok_or_else(|| {
            ErrorData::invalid_params(format!("there is no tool {name:.64}; see tools/list"), None)
        })?;
        let answer = tokio::select! {
            answer = self.0.call(operation, &context) => answer,
            // A wait that nobody listens to must not use up the agent's news.
            () = context.ct.cancelled(), if operation == Operation::WaitFor => {
                return Err(ErrorData::internal_error("the wait was cancelled", None));
            }
        };
        let make = if answer.is_ok() { CallToolResult::success } else { CallToolResult::error };
        let (Ok(json) | Err(json)) = answer;
        let mut structured = serde_json::from_str::<Value>(&json).ok();
        let is_whole = B::arguments(&context).is_some_and(|Lifted(it)| is_verbose(it));
        let abridged = structured.as_mut().filter(|_| !is_whole).map(|answer| {
            abridge::abridge(operation, answer);
            answer.to_string()
        });
        let mut result = make(vec![ContentBlock::text(abridged.unwrap_or(json))]);
        result.structured_content = structured;
        Ok(result.into())
    }
}

fn tool(operation: Operation) -> Tool {
    let hints = operation.hints();
    let annotations = ToolAnnotations::new()
        .read_only(hints.read_only)
        .destructive(hints.destructive)
        .idempotent(hints.idempotent)
        .open_world(!hints.read_only);
    Tool::new(operation.name(), operation.description(), operation.tool_schema())
        .annotate(annotations)
}
