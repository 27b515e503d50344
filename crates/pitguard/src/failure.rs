//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::process::ExitCode;

/// What a command returns. `?` turns any error into [`Failure::Refused`].
pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a command did not succeed, which fixes its exit status.
#[derive(Debug)]
pub enum Failure {
    /// A refusal or a failed check: status 1.
    Refused(anyhow::Error),
    /// The same, when the command's own output has already said why.
    Reported,
    /// Bad usage or a bad config: status 2.
    Usage(String),
}

impl Failure {
    /// A refusal with this message.
    pub fn refused(why: impl Display) -> Self {
        Self::Refused(anyhow::anyhow!("{why}"))
    }

    /// Bad usage or a bad config, with this message.
    pub fn usage(why: impl Display) -> Self {
        Self::Usage(why.to_string())
    }

    /// Prints the cause on standard error and gives the exit status.
    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Reported => return ExitCode::FAILURE,
            Self::Refused(error) if is_closed_pipe(&error) => return ExitCode::SUCCESS,
            Self::Refused(error) => (1, format!("{error:#}")),
            Self::Usage(message) => (2, message),
        };
        let message = message.strip_prefix("error: ").unwrap_or(&message);
        let lines: Vec<_> = message.lines().map(crate::text::sanitize).collect();
        eprintln!("error: {}", lines.join("\n"));
        ExitCode::from(status)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

/// Whether the reader of standard output has seen enough, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    outermost.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
