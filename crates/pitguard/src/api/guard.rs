//! What every request passes before it is read: `Host`, `Origin`, the token and the size limit.

use std::net::IpAddr;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use pitguard_core::request::BODY_BYTES_MAX;

use super::Problem;
use crate::daemon::{AgentHandle, Session};

/// The names under which a listener may be addressed. A web page can reach a local port through a
/// name that its author controls, and only the `Host` header gives that away.
#[derive(Clone, Copy, Debug)]
pub enum Hosts {
    /// `localhost` and loopback addresses.
    Loopback,
    /// Any address, and names that public DNS does not serve.
    LocalNetwork,
}

impl Hosts {
    /// Makes `router` refuse a foreign `Host` or `Origin`.
    pub fn guard(self, router: Router) -> Router {
        let check = move |request: Request| match self.admit(request.headers()) {
            true => Ok(request),
            false => Err(Problem::ForeignHost),
        };
        let checked =
            axum::middleware::map_request(move |request| std::future::ready(check(request)));
        router.layer(checked)
    }

    /// Whether a client that dials `authority` would be admitted.
    pub fn knows(self, authority: &str) -> bool {
        self.own(authority.as_bytes()).is_some()
    }

    fn admit(self, headers: &HeaderMap) -> bool {
        let mut hosts = headers.get_all(header::HOST).iter();
        let (Some(host), None) = (hosts.next(), hosts.next()) else { return false };
        let Some(host) = self.own(host.as_bytes()) else { return false };
        // A page from another port of this machine is as foreign as any.
        headers.get_all(header::ORIGIN).iter().all(|origin| {
            let origin = origin.as_bytes();
            let origin = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
            origin.and_then(|origin| self.own(origin)).is_some_and(|origin| match self {
                Self::Loopback => origin.port_u16() == host.port_u16(),
                Self::LocalNetwork => origin == host,
            })
        })
    }

    fn own(self, authority: &[u8]) -> Option<Authority> {
        let authority = Authority::try_from(authority).ok()?;
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let known = match (self, name.parse::<IpAddr>()) {
            (Self::Loopback, Ok(address)) => address.is_loopback(),
            (Self::Loopback, Err(_)) => name == "localhost",
            (Self::LocalNetwork, Ok(_)) => true,
            (Self::LocalNetwork, Err(_)) => {
                !(name.is_empty() || name.contains('.')) || name.ends_with(".local")
            }
        };
        (known && !authority.as_str().contains('@')).then_some(authority)
    }
}

impl FromRequestParts<AgentHandle> for Session {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, agents: &AgentHandle) -> Result<Self, Problem> {
        let token = bearer(&parts.headers).ok_or(Problem::BadToken)?;
        Ok(agents.sign_in(token)?)
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Reads a whole body, refusing it as soon as it is known to be too long, and waits for its turn.
pub(super) async fn read_body(session: &Session, body: Body) -> Result<Bytes, Problem> {
    if body.size_hint().lower() <= BODY_BYTES_MAX as u64 {
        match Limited::new(body, BODY_BYTES_MAX).collect().await {
            Ok(whole) => {
                let whole = whole.to_bytes();
                session.wait_turn(whole.len()).await;
                return Ok(whole);
            }
            Err(error) if !error.is::<LengthLimitError>() => return Err(Problem::BrokenBody),
            Err(_) => {}
        }
    }
    Err(Problem::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_host_and_origin_are_admitted() {
        for (host, origin, admitted) in [
            ("127.0.0.1:8873", None, true),
            ("LocalHost:8873", Some("http://127.0.0.1:8873"), true),
            ("[::1]:8873", Some("http://[::1]:8873"), true),
            ("evil.example:8873", None, false),
            ("localhost.evil.example", None, false),
            ("evil.example@localhost", None, false),
            ("192.168.1.5:8873", None, false),
            ("127.0.0.1:8873", Some("http://evil.example:8873"), false),
            ("127.0.0.1:8873", Some("http://127.0.0.1:3000"), false),
            ("127.0.0.1:8873", Some("null"), false),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(header::HOST, host.parse().unwrap());
            headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
            assert_eq!(Hosts::Loopback.admit(&headers), admitted, "{host} {origin:?}");
        }
        assert!(!Hosts::Loopback.admit(&HeaderMap::new()));
    }
}
