//! The link to an outside bridge, over a WebSocket.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::extract::{State, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::get;
use pitguard_core::engine::{LinkId, Origin, Outgoing};
use pitguard_model::link::{
    BridgeFrame, CLOSE_REFUSED, Hello, MAX_FRAME_BYTES, PROTOCOL, Spellings,
};
use pitguard_model::value::Digest;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::queue::Queue;
use super::secrets::Secrets;
use crate::home::Home;

/// How long a bridge has to say hello, to take a frame, or to acknowledge a close.
const TIMEOUT: Duration = Duration::from_secs(5);
/// A socket that has not said hello is dropped once this many newer ones have opened.
const MAX_AWAITING_HELLO: u64 = 16;
/// How many frames may wait for a bridge before it counts as gone.
const MAX_UNSENT_FRAMES: usize = 8192;

/// All that a bridge can do: open a link, send frames and close it.
#[derive(Clone)]
pub(crate) struct BridgeHandle(Arc<Shared>);

struct Shared {
    queue: Queue,
    home: Home,
    secrets: Secrets,
    /// The digest of the token that the file last held.
    token: watch::Sender<Digest>,
    /// How many sockets have opened, which also numbers the links.
    arrivals: watch::Sender<u64>,
}

impl BridgeHandle {
    pub(super) fn new(queue: Queue, home: Home, token: &str, secrets: Secrets) -> Self {
        let (token, arrivals) = (watch::Sender::new(Digest::of(token)), watch::Sender::new(0));
        Self(Arc::new(Shared { queue, home, secrets, token, arrivals }))
    }
}

/// Serves `/v1/link`.
pub(crate) fn router(bridges: BridgeHandle) -> Router {
    Router::new().route("/v1/link", get(upgrade)).with_state(bridges)
}

async fn upgrade(
    State(BridgeHandle(shared)): State<BridgeHandle>,
    to: WebSocketUpgrade,
) -> Response {
    let limited = to.max_frame_size(MAX_FRAME_BYTES).max_message_size(MAX_FRAME_BYTES);
    limited.read_buffer_size(8 << 10).on_upgrade(|socket| shared.serve(socket))
}

impl Shared {
    async fn serve(self: Arc<Self>, mut socket: WebSocket) {
        self.arrivals.send_modify(|count| *count += 1);
        let link = LinkId(*self.arrivals.borrow());
        let mut arrivals = self.arrivals.subscribe();
        let crowded_out =
            async { drop(arrivals.wait_for(|n| *n > link.0 + MAX_AWAITING_HELLO).await) };
        let first = tokio::select! {
            Ok(Some(first)) = timeout(TIMEOUT, next_text(&mut socket)) => first,
            _ = timeout(TIMEOUT, crowded_out) => return,
        };
        let code = match self.admit(&first) {
            Ok(hello) => {
                let code = self.relay(&mut socket, link, hello).await;
                let _ = self
                    .queue
                    .tell(move |owner, now| {
                        owner.host.links.remove(&link);
                        owner.engine().link_closed(now, link);
                    })
                    .await;
                code
            }
            Err(why) => {
                tracing::warn!("a bridge was refused: {why}");
                Some(CLOSE_REFUSED)
            }
        };
        if let Some(code) = code {
            let _ = timeout(TIMEOUT, close(socket, code)).await;
        }
    }

    fn admit(&self, first: &[u8]) -> Result<Hello, &'static str> {
        let Ok(BridgeFrame::Hello(mut hello)) = serde_json::from_slice(first) else {
            return Err("its first frame is not a well-formed hello");
        };
        // A new token counts at once, and a deleted file locks no bridge out.
        if let Ok(token) = self.home.link_token() {
            self.token.send_replace(Digest::of(token));
        }
        // Comparing digests takes a time that says nothing about the token.
        if Digest::of(std::mem::take(&mut hello.token).trim()) != *self.token.borrow() {
            return Err(
                "its token is not the one in link.token; run `pitguard addon install` again",
            );
        }
        if hello.protocol != PROTOCOL {
            return Err("it speaks another protocol version; run `pitguard addon install` again");
        }
        Ok(hello)
    }

    /// Carries frames both ways, and gives the code to close with if the socket is still open.
    async fn relay(&self, socket: &mut WebSocket, link: LinkId, hello: Hello) -> Option<u16> {
        let (sender, mut outgoing) = mpsc::channel(MAX_UNSENT_FRAMES);
        let opened = self.queue.tell(move |owner, now| {
            owner.host.links.insert(link, sender);
            owner.engine().link_opened(now, link, &hello, Origin::Outside);
        });
        opened.await.ok()?;
        let mut spellings = Spellings::default();
        loop {
            tokio::select! {
                biased;
                next = outgoing.recv() => match next? {
                    Outgoing::Close(code) => return Some(code),
                    Outgoing::Frame(frame) => {
                        let text = Message::text(spellings.write(&frame).ok()?);
                        timeout(TIMEOUT, socket.send(text)).await.ok()?.ok()?;
                    }
                },
                text = next_text(socket) => {
                    let text = text?;
                    let frame = BridgeFrame::parse(&String::from_utf8_lossy(&self.secrets.mask_json(&text)));
                    frame.iter().for_each(|frame| spellings.learn(frame));
                    self.queue.tell(move |owner, now| owner.engine().link_frame(now, link, frame)).await.ok()?;
                }
            }
        }
    }
}

/// The next frame's bytes, or `None` once the socket has closed.
async fn next_text(socket: &mut WebSocket) -> Option<axum::body::Bytes> {
    loop {
        let message = socket.recv().await?.ok()?;
        if matches!(message, Message::Text(_) | Message::Binary(_)) {
            return Some(message.into_data());
        }
    }
}

/// Reads on to the bridge's own close, because unread data would turn ours into a reset.
async fn close(mut socket: WebSocket, code: u16) {
    let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
    while next_text(&mut socket).await.is_some() {}
}
