//! The WebSocket under a link: opening it, reading it, and closing it so that the code arrives.

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use pitguard_model::link::MAX_FRAME_BYTES;
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

pub(super) struct Socket(WebSocketStream<TokioIo<Upgraded>>);

/// Why a socket is finished with.
#[derive(Clone, Copy)]
pub(super) enum End {
    /// The other side has gone.
    Gone,
    /// It is still open, and is to be closed with this code.
    Close(u16),
}

/// Answers a handshake, and has `serve` take the socket in a task of its own.
pub(super) fn upgrade<F: Future<Output = ()> + Send>(
    request: Request,
    serve: impl FnOnce(Socket) -> F + Send + 'static,
) -> Response {
    let response = match create_response_with_body(&request, Body::empty) {
        Ok(response) => response,
        Err(error) => return (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    };
    let config = WebSocketConfig::default()
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES))
        .read_buffer_size(8 << 10);
    let upgraded = hyper::upgrade::on(request);
    tokio::spawn(async move {
        let Ok(stream) = upgraded.await.map(TokioIo::new) else { return };
        let socket = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;
        serve(Socket(socket)).await;
    });
    response
}

impl Socket {
    /// The next frame's bytes.
    pub(super) async fn receive(&mut self) -> Result<Bytes, End> {
        loop {
            match self.0.next().await {
                Some(Ok(frame @ (Message::Text(_) | Message::Binary(_)))) => {
                    return Ok(frame.into_data());
                }
                Some(Ok(_)) => {}
                Some(Err(Error::Capacity(_))) => {
                    tracing::warn!(
                        "a bridge sent a frame over the limit of {MAX_FRAME_BYTES} bytes"
                    );
                    return Err(End::Close(CloseCode::Size.into()));
                }
                Some(Err(_)) | None => return Err(End::Gone),
            }
        }
    }

    pub(super) async fn send(&mut self, text: String) -> Result<(), End> {
        self.0.send(Message::text(text)).await.map_err(|_| End::Gone)
    }

    /// Reads on until the other side hangs up, because unread data would turn the close into a
    /// reset. The rest of a frame that was too long cannot be read as frames, so it reads bytes.
    pub(super) async fn close(mut self, code: u16) {
        let frame = CloseFrame { code: code.into(), reason: "".into() };
        let _ = self.0.send(Message::Close(Some(frame))).await;
        while self.receive().await.is_ok() {}
        let stream = self.0.get_mut();
        let _ = stream.shutdown().await;
        let _ = tokio::io::copy(stream, &mut tokio::io::sink()).await;
    }
}
