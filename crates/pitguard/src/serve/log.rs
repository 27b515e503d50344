//! The log on standard error. It is written from a thread of its own, because a full pipe or a
//! Windows console with text selected blocks its writer, and orders must go on.

use std::io::{self, BufWriter, IsTerminal};
use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Lines past this many unwritten ones are counted and lost. The journal has them all.
const MAX_BACKLOG_LINES: usize = 8192;
const REPORT_LOSSES_EVERY: Duration = Duration::from_secs(10);

/// Starts the log. The guard is for [`finish`].
pub(super) fn start() -> (WorkerGuard, ErrorCounter) {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_BACKLOG_LINES)
        .finish(BufWriter::new(io::stderr()));
    let lost = writer.error_counter();
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(colour && cfg!(unix))
        .with_writer(writer);
    // Libraries log what they are sent, tokens and all, so only our own lines pass.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO);
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    (guard, lost)
}

/// Gives the last lines a second to be written. The guard complains on standard output if the log
/// is stuck, and that may be the same full pipe, so it is dropped where it cannot hold up the exit.
pub(super) fn finish(guard: WorkerGuard) {
    let (done, finished) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || drop((guard, done)));
    let _ = finished.recv_timeout(Duration::from_secs(1));
}

/// Says in the log how many lines it has lost.
pub(super) async fn report_losses(lost: ErrorCounter) {
    let mut reported = 0;
    loop {
        tokio::time::sleep(REPORT_LOSSES_EVERY).await;
        let count = lost.dropped_lines();
        if std::mem::replace(&mut reported, count) != count {
            tracing::warn!("{count} log lines have been lost because nothing read them in time");
        }
    }
}
