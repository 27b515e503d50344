//! The socket itself: a file in the home on Unix, and a named pipe on Windows.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use interprocess::local_socket::tokio::prelude::*;
use interprocess::local_socket::tokio::{Listener, Stream};
use interprocess::local_socket::{GenericFilePath, ListenerOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::lapse::Gone;
use super::wire::{Request, Response};
use super::{Declined, Operator};
use crate::home::{Home, random};

/// The longest request. A config of the greatest size fits, however it is escaped.
const MAX_REQUEST_BYTES: u64 = 8 << 20;
const MAX_CONNECTIONS: usize = 32;
/// How long a client has to send its request, or to read the answer.
const TIMEOUT: Duration = Duration::from_secs(2);
/// macOS has room for no longer path in a socket's address.
const MAX_PATH_BYTES: usize = 103;

pub(crate) struct Socket {
    listener: Listener,
    path: PathBuf,
    /// The private folder that holds it when the home's own path is too long.
    _elsewhere: Option<tempfile::TempDir>,
}

/// Where the socket is, unless the daemon's address file says otherwise.
pub(super) fn usual_path(home: &Home) -> PathBuf {
    home.dir().join("operator.sock")
}

impl Socket {
    /// The caller holds the home's lock, so a socket that is already there was left by a crash.
    pub(crate) fn bind(home: &Home) -> Result<Self> {
        let (mut path, mut elsewhere) = (usual_path(home), None);
        if cfg!(windows) {
            // Nobody can squat on a random name, and other users may not write to a default pipe.
            path = format!(r"\\.\pipe\pitguard-{}", hex::encode(random::<16>()?)).into();
        } else if path.as_os_str().len() > MAX_PATH_BYTES {
            let dir = tempfile::Builder::new().prefix("pitguard-").tempdir_in("/tmp")?;
            crate::home::create_private_dir(dir.path())?;
            path = elsewhere.insert(dir).path().join("operator.sock");
        } else {
            let _ = std::fs::remove_file(&path);
        }
        let options = ListenerOptions::new().name(path.as_path().to_fs_name::<GenericFilePath>()?);
        let listener = options
            .create_tokio()
            .with_context(|| format!("cannot open the operator's socket {}", path.display()))?;
        Ok(Self { listener, path, _elsewhere: elsewhere })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(in crate::daemon) async fn serve(self, operator: Operator) {
        let operator = Arc::new(operator);
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            match self.listener.accept().await {
                Ok(stream) => drop(connections.spawn(answer(stream, operator.clone()))),
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }
}

async fn answer(stream: Stream, operator: Arc<Operator>) -> io::Result<()> {
    let answer = match timeout(TIMEOUT, receive::<Request>(&stream, MAX_REQUEST_BYTES)).await? {
        Ok(request) => execute(&stream, &operator, request).await,
        // The parser's message could quote a passphrase.
        Err(_) => Err(Declined::Refused(
            "the daemon cannot read this command; restart it if pitguard was upgraded".to_owned(),
        )),
    };
    timeout(TIMEOUT, send(&stream, &answer)).await?
}

/// A client sends one line, so whatever a further read finds means that it has gone. The command
/// is told, and not dropped: a kill must still be made, and a hash must keep its turn.
async fn execute(mut stream: &Stream, operator: &Operator, request: Request) -> Response {
    let gone = Gone::default();
    let mut executing = std::pin::pin!(operator.execute(request, gone.clone()));
    tokio::select! {
        biased;
        _ = stream.read_u8() => gone.get_or_init(|| ()),
        response = &mut executing => return response,
    };
    executing.await
}

pub(super) async fn connect(path: &Path) -> io::Result<Stream> {
    Stream::connect(path.to_fs_name::<GenericFilePath>()?).await
}

pub(super) async fn send(mut stream: &Stream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line).await
}

pub(super) async fn receive<T: DeserializeOwned>(stream: &Stream, limit: u64) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(limit)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}
