//! The log on standard error. It is written from a thread of its own, because a full pipe or a
//! Windows console with text selected blocks its writer, and orders must go on.

use std::io::{self, IsTerminal, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Lines past this many unwritten bytes are counted and lost. The journal has them all.
const MAX_BACKLOG_BYTES: usize = 1 << 20;
/// The pause between writes, which spares a busy daemon from waking the thread for every line.
const PACE: Duration = Duration::from_millis(10);

struct Backlog {
    bytes: Vec<u8>,
    lost_lines: u64,
    /// Whether the thread has written everything and waits to be woken.
    idle: bool,
}

static BACKLOG: Mutex<Backlog> =
    Mutex::new(Backlog { bytes: Vec::new(), lost_lines: 0, idle: false });
static CHANGED: Condvar = Condvar::new();

/// Starts the log. Dropping the result gives the last lines a moment to be written.
pub(super) fn start() -> impl Drop {
    use tracing_subscriber::prelude::*;
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(colour && cfg!(unix))
        .with_writer(|| Queued);
    // Libraries log what they are sent, tokens and all, so only our own lines pass.
    let ours = tracing_subscriber::filter::Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO);
    if tracing_subscriber::registry().with(lines).with(ours).try_init().is_ok() {
        std::thread::spawn(write_out);
    }
    Flush
}

fn backlog() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_out() {
    loop {
        let mut held = backlog();
        while held.bytes.is_empty() {
            held.idle = true;
            CHANGED.notify_all();
            held = CHANGED.wait(held).unwrap_or_else(PoisonError::into_inner);
        }
        let (bytes, lost) = (std::mem::take(&mut held.bytes), std::mem::take(&mut held.lost_lines));
        drop(held);
        let _ = io::stderr().write_all(&bytes);
        if lost > 0 {
            tracing::warn!("{lost} log lines were lost because nothing read them in time");
        }
        std::thread::sleep(PACE);
    }
}

struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut held = backlog();
        if held.bytes.len() < MAX_BACKLOG_BYTES {
            held.bytes.extend_from_slice(line);
        } else {
            held.lost_lines += 1;
        }
        if std::mem::take(&mut held.idle) {
            CHANGED.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Flush;

impl Drop for Flush {
    fn drop(&mut self) {
        let _ = CHANGED.wait_timeout_while(backlog(), Duration::from_secs(1), |held| !held.idle);
    }
}
