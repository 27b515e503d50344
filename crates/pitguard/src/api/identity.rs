//! `POST /v1/identify`: the daemon proves that it knows a token, before that token is sent.
//!
//! Both sides hold the token's digest, and sign a fresh nonce with it. They sign the daemon's
//! address too, so a program on another port gains nothing by passing the challenge on.

use std::net::SocketAddr;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use hmac::{Hmac, KeyInit, Mac};
use pitguard_model::value::Digest;
use sha2::Sha256;

use super::Problem;
use crate::daemon::AgentHandle;

pub(super) const PATH: &str = "/v1/identify";
pub(super) const NONCE: &str = "pitguard-nonce";
pub(super) const PROOF: &str = "pitguard-proof";

/// Who signs. A client's proof must never pass for the daemon's.
#[derive(Clone, Copy)]
pub(super) enum Signer {
    Client,
    Daemon,
}

pub(super) struct Challenge<'a> {
    pub(super) nonce: &'a str,
    /// Where the daemon listens.
    pub(super) address: SocketAddr,
}

impl Challenge<'_> {
    /// The signer's proof, in hex.
    pub(super) fn sign(&self, signer: Signer, token_hash: &Digest) -> String {
        hex::encode(self.mac(signer, token_hash).finalize().into_bytes())
    }

    /// Whether `headers` carry the signer's proof.
    pub(super) fn is_met(&self, signer: Signer, token_hash: &Digest, headers: &HeaderMap) -> bool {
        let proof = headers.get(PROOF).and_then(|proof| hex::decode(proof).ok());
        proof.is_some_and(|proof| self.mac(signer, token_hash).verify_slice(&proof).is_ok())
    }

    fn mac(&self, signer: Signer, token_hash: &Digest) -> Hmac<Sha256> {
        let signer = match signer {
            Signer::Client => "client",
            Signer::Daemon => "daemon",
        };
        #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
        let mac = Hmac::<Sha256>::new_from_slice(token_hash.as_ref()).expect("a digest is a key");
        mac.chain_update(format!("{signer} {} {}", self.address, self.nonce))
    }
}

/// The route for the listener at `address`. The client signs first, so that a stranger gets
/// nothing to guess a token from.
pub fn router(agents: AgentHandle, address: SocketAddr) -> Router {
    let identify = async move |headers: HeaderMap| {
        let nonce = headers.get(NONCE).and_then(|nonce| nonce.to_str().ok());
        let challenge = Challenge { nonce: nonce.ok_or(Problem::BadToken)?, address };
        let mut known = agents.token_hashes().into_iter();
        let signed = known.find(|hash| challenge.is_met(Signer::Client, hash, &headers));
        let proof = challenge.sign(Signer::Daemon, &signed.ok_or(Problem::BadToken)?);
        Ok::<_, Problem>((StatusCode::NO_CONTENT, [(PROOF, proof)]))
    };
    Router::new().route(PATH, post(identify))
}
