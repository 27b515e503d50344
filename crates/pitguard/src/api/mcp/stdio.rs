//! MCP on standard input and output, one message a line.

use std::io;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::{StdioReader, StdioWriter, Transport, stdio_pipes};
use rmcp::{ErrorData, RoleServer, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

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
        let lines = Lines { input: BufReader::new(input), line: Vec::new(), output };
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
    output: Arc<Mutex<StdioWriter>>,
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let output = self.output.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let mut output = output.lock().await;
            output.write_all(&line).await?;
            output.flush().await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let room = MAX_LINE_BYTES - self.line.len();
            let mut input = (&mut self.input).take(room as u64);
            if input.read_until(b'\n', &mut self.line).await.ok()? == 0 {
                return None;
            }
            let line = axum::body::Bytes::from(std::mem::take(&mut self.line));
            let unmarked = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            let (text, arguments) = lift_arguments(line.slice_ref(unmarked));
            match serde_json::from_slice::<ClientJsonRpcMessage>(&text) {
                Ok(mut message) => {
                    message.insert_extension(arguments);
                    return Some(message);
                }
                Err(error) => drop(complaint(&text, &error).map(|it| tokio::spawn(self.send(it)))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The answer to a message that cannot be read. One with no id is owed none.
fn complaint(text: &[u8], error: &serde_json::Error) -> Option<ServerJsonRpcMessage> {
    let id = serde_json::from_slice::<Value>(text).ok()?.get("id")?.clone();
    let error = ErrorData::invalid_request(format!("{:.200}", error.to_string()), None);
    Some(ServerJsonRpcMessage::error(error, serde_json::from_value(id).ok()))
}
