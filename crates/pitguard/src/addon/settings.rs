//! What the AddOn needs to know to reach this daemon.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use pitguard_model::value::Digest;
use pitguard_risk::config::DaemonConfig;
use serde::{Deserialize, Serialize};

use crate::api::guard::Hosts;
use crate::daemon::operator::is_running;
use crate::home::Home;

/// The contents of `pitguard.json`. It holds the link token, so it has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The link's address.
    pub url: String,
    pub(super) token: String,
    /// The only certificate that the AddOn will trust, in paired mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) certificate_sha256: Option<Digest>,
}

impl Settings {
    /// The settings for this home. In paired mode `host` is how the other machine names this one.
    pub fn new(home: &Home, daemon: &DaemonConfig, host: Option<&str>) -> Result<Self> {
        let token = home.link_token()?;
        let (bind, paired_bind) = listeners(home, daemon);
        let address = paired_bind.unwrap_or(bind);
        ensure!(
            address.port() != 0,
            "with port 0 the address is known only while the daemon runs; start it, or choose a port"
        );
        if paired_bind.is_none() {
            ensure!(host.is_none(), "--host needs `paired_mode = true` in config.toml");
            return Ok(Self {
                url: format!("ws://{bind}/v1/link"),
                token,
                certificate_sha256: None,
            });
        }
        let authority = match host.map(|host| (host, host.trim_matches(['[', ']']).parse())) {
            Some((_, Ok(ip))) => SocketAddr::new(ip, address.port()).to_string(),
            Some((name, Err(_))) => format!("{name}:{}", address.port()),
            None if address.ip().is_unspecified() => {
                SocketAddr::new(own_address()?, address.port()).to_string()
            }
            None => address.to_string(),
        };
        ensure!(
            Hosts::LocalNetwork.knows(&authority),
            "the daemon does not answer to {authority}; give --host an IP address, a name without \
             dots or one that ends in .local, and no port"
        );
        home.ensure_certificate()?;
        let certificate_sha256 = Some(Digest::of(home.certificate()?));
        Ok(Self { url: format!("wss://{authority}/v1/link"), token, certificate_sha256 })
    }

    /// Whether the address leads to a port of this daemon that speaks its scheme.
    pub(super) fn reaches(&self, home: &Home, daemon: &DaemonConfig) -> bool {
        let (bind, paired_bind) = listeners(home, daemon);
        let listener = if self.url.starts_with("wss://") { paired_bind } else { Some(bind) };
        listener.is_some_and(|it| {
            it.port() == 0 || self.url.ends_with(&format!(":{}/v1/link", it.port()))
        })
    }
}

/// The configured addresses, with the running daemon's ports where the config leaves them open.
fn listeners(home: &Home, daemon: &DaemonConfig) -> (SocketAddr, Option<SocketAddr>) {
    let running = home.address().filter(|_| is_running(home));
    let real = |wanted: SocketAddr, bound: Option<SocketAddr>| {
        bound.filter(|_| wanted.port() == 0).unwrap_or(wanted)
    };
    let (bind, paired_bind) = running.map(|it| (it.bind, it.paired_bind)).unzip();
    (real(daemon.bind, bind), daemon.paired_bind.map(|wanted| real(wanted, paired_bind.flatten())))
}

/// This machine's likeliest address on the local network. Home routers hand out 192.168 addresses,
/// and VPNs and containers mostly the lower private ranges, so the highest wins.
fn own_address() -> Result<IpAddr> {
    let addresses = if_addrs::get_if_addrs()?.into_iter().map(|interface| interface.ip());
    let private = addresses.filter(|ip| matches!(ip, IpAddr::V4(ip) if ip.is_private()));
    private.max().context("this machine has no private address; say how to reach it with --host")
}
