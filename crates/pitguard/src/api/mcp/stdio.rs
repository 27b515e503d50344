//! MCP on standard input and output, one message a line.

use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::{StdioReader, StdioWriter, Transport, stdio_pipes};
use rmcp::{ErrorData, RoleServer, ServiceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::relay::Relay;
use super::{Server, Target, lift_arguments};

/// Far more than the daemon takes, so that it is the daemon that refuses a long call, and records it.
const MAX_LINE_BYTES: usize = 16 << 20;

/// Serves one client until it closes standard input.
pub fn serve_stdio(target: Target) -> anyhow::Result<()> {
    let executor = crate::daemon::executor()?;
    let served = executor.block_on(async {
        let (input, output) = stdio_pipes();
        let output = Arc::new(Mutex::new(output));
        let lines = Lines {
            input: BufReader::new(input),
            line: Vec::new(),
            is_too_long: false,
            output,
            complaints: JoinSet::new(),
        };
        match Server(Relay::new(target)).serve(lines).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            started => drop(started?.waiting().await?),
        }
        Ok(())
    });
    executor.shutdown_background();
    served
}

struct Lines {
    input: BufReader<StdioReader>,
    /// What has been read of the next line. It is kept here because a read may be cancelled.
    line: Vec<u8>,
    /// Whether that line has passed the limit, and is being skipped.
    is_too_long: bool,
    output: Arc<Mutex<StdioWriter>>,
    complaints: JoinSet<io::Result<()>>,
}

impl Lines {
    /// The next line, or why it is not read. At the end of the input there is none.
    async fn next_line(&mut self) -> Option<Result<Bytes, ErrorData>> {
        loop {
            let room = MAX_LINE_BYTES - self.line.len();
            let mut input = (&mut self.input).take(room as u64);
            input.read_until(b'\n', &mut self.line).await.ok()?;
            let line = std::mem::take(&mut self.line);
            if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                self.is_too_long = true;
            } else if std::mem::take(&mut self.is_too_long) {
                let why = format!("the line is over {MAX_LINE_BYTES} bytes; nothing was sent");
                return Some(Err(ErrorData::invalid_request(why, None)));
            } else {
                return (!line.is_empty()).then(|| Ok(line.into()));
            }
        }
    }

    /// Answers a message that cannot be read. The id is `null` if that cannot be read either.
    fn complain(&mut self, id: Option<RequestId>, error: &ErrorData) {
        while self.complaints.try_join_next().is_some() {}
        self.complaints.spawn(self.write(json!({"jsonrpc": "2.0", "id": id, "error": error})));
    }

    fn write<T: Serialize + Send>(
        &self,
        message: T,
    ) -> impl Future<Output = io::Result<()>> + use<T> {
        let output = self.output.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let mut output = output.lock().await;
            output.write_all(&line).await?;
            output.flush().await
        }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.write(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(line) = self.next_line().await {
            match line.map_err(|error| Some((None, error))).and_then(|line| parse(&line)) {
                Ok(message) => return Some(message),
                Err(Some((id, error))) => self.complain(id, &error),
                Err(None) => {}
            }
        }
        while self.complaints.join_next().await.is_some() {}
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The message in a line, or else the complaint that it is owed. A blank line and a notification
/// are owed none.
fn parse(line: &Bytes) -> Result<ClientJsonRpcMessage, Option<(Option<RequestId>, ErrorData)>> {
    let unmarked = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let (text, arguments) = lift_arguments(line.slice_ref(unmarked));
    let why = match serde_json::from_slice::<ClientJsonRpcMessage>(&text) {
        Ok(mut message) => {
            message.insert_extension(arguments);
            return Ok(message);
        }
        Err(error) => format!("{:.200}; nothing was sent", error.to_string()),
    };
    Err(match serde_json::from_slice::<Value>(&text) {
        Err(_) if text.is_empty() => None,
        Err(_) => Some((None, ErrorData::parse_error(why, None))),
        Ok(json) if json["method"].is_string() && json.get("id").is_none() => None,
        Ok(json) => {
            Some((RequestId::deserialize(&json["id"]).ok(), ErrorData::invalid_request(why, None)))
        }
    })
}
