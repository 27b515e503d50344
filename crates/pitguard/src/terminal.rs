//! Lines for a terminal. Each is sanitized, since most can hold an agent's or a broker's text.

use std::io::{self, Write};

use crate::text::sanitize;

/// Prints one line. A reader that has gone away must not stop a command halfway, so it cannot fail.
macro_rules! say {
    ($($format:tt)*) => { $crate::terminal::line(&format!($($format)*)) };
}
pub(crate) use say;

pub(crate) fn line(text: &str) {
    let _ = writeln!(io::stdout(), "{}", sanitize(text).trim_end());
}

pub(crate) fn blank() {
    line("");
}

/// Prints a line on standard error, which keeps it out of what a script reads.
pub(crate) fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "{}", sanitize(text));
}
