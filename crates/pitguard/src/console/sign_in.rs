//! One-time links and the cookies that they become. Both last only as long as the daemon.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use pitguard_model::value::Digest;

use crate::home::new_token;

const LINK_LASTS: Duration = Duration::from_secs(300);
/// How many links, and how many cookies, are good at once. The oldest gives way.
const KEPT_MAX: usize = 32;

pub(super) struct SignIn {
    /// A browser shares cookies between ports, so each daemon's has a name of its own.
    cookie_name: String,
    keys: Mutex<Keys>,
}

/// Digests are compared, so the time that a comparison takes tells nothing of a secret.
#[derive(Default)]
struct Keys {
    codes: VecDeque<(Digest, Instant)>,
    cookies: VecDeque<Digest>,
}

impl SignIn {
    pub(super) fn new(port: u16) -> Self {
        Self { cookie_name: format!("pitguard-{port}"), keys: Mutex::default() }
    }

    pub(super) fn issue_code(&self) -> anyhow::Result<String> {
        let code = new_token()?;
        keep(&mut self.keys().codes, (Digest::of(&code), Instant::now() + LINK_LASTS));
        Ok(code)
    }

    /// Uses `code` up, and gives the `Set-Cookie` value that takes its place.
    pub(super) fn redeem(&self, code: &str) -> Option<String> {
        let (mut keys, code) = (self.keys(), Digest::of(code));
        keys.codes.retain(|(_, lapses)| Instant::now() < *lapses);
        let place = keys.codes.iter().position(|(issued, _)| *issued == code)?;
        keys.codes.remove(place);
        let secret = new_token().ok()?;
        keep(&mut keys.cookies, Digest::of(&secret));
        Some(format!("{}={secret}; Path=/console; HttpOnly; SameSite=Strict", self.cookie_name))
    }

    pub(super) fn knows(&self, headers: &HeaderMap) -> bool {
        let lines = headers.get_all(header::COOKIE).iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs
            .filter_map(|pair| pair.trim_ascii().strip_prefix(self.cookie_name.as_bytes()))
            .filter_map(|rest| rest.strip_prefix(b"="))
            .any(|secret| self.keys().cookies.contains(&Digest::of(secret)))
    }

    fn keys(&self) -> MutexGuard<'_, Keys> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn keep<T>(kept: &mut VecDeque<T>, newest: T) {
    kept.push_front(newest);
    kept.truncate(KEPT_MAX);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_lapses() {
        let sign_in = SignIn::new(1);
        let (old, new) = (sign_in.issue_code().unwrap(), sign_in.issue_code().unwrap());
        sign_in.keys().codes[1].1 = Instant::now();
        assert!(sign_in.redeem(&old).is_none());
        assert!(sign_in.redeem(&new).is_some());
    }
}
