//! Paired mode: a second listener, for other machines, that speaks nothing but TLS.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::server::TlsStream;

use crate::home::Home;

/// The certificate that new connections are shown. Its clones share it.
#[derive(Clone)]
pub(crate) struct Tls(watch::Sender<TlsAcceptor>);

impl Tls {
    pub(super) fn load(home: &Home) -> Result<Self> {
        home.ensure_certificate()?;
        Ok(Self(watch::Sender::new(acceptor(home)?)))
    }

    pub(super) fn reload(&self, home: &Home) -> Result<()> {
        self.0.send_replace(acceptor(home)?);
        Ok(())
    }

    pub(crate) fn handshake(
        &self,
        stream: TcpStream,
    ) -> impl Future<Output = io::Result<TlsStream<TcpStream>>> + use<> {
        self.0.borrow().accept(stream)
    }
}

/// TLS 1.2 stays on, because it is the newest that .NET Framework has on Windows 10.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, as the AddOn's TLS does")]
fn acceptor(home: &Home) -> Result<TlsAcceptor> {
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![home.certificate()?], home.certificate_key()?)
        .context(
            "the paired certificate does not fit its key; `pitguard pair new` replaces both",
        )?;
    Ok(Arc::new(config).into())
}
