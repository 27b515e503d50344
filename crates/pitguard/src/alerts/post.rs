//! One HTTP request to the webhook. Its address is a secret, so no error repeats it.

use std::sync::Arc;
use std::time::Duration;

use pitguard_risk::config::Webhook;
use tokio_rustls::rustls::crypto::ring;
use ureq::Error;
use ureq::http::Uri;
use ureq::tls::TlsConfig;

use super::Alert;
use super::shape::Shape;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Blocks until the endpoint has answered. It goes through no proxy and follows no redirect, since
/// either would hand the address or the alert to someone whom the config does not name.
pub(super) fn send(Webhook(address): &Webhook, alert: &Alert) -> Result<(), String> {
    let (address, fragment) = address.split_once('#').unwrap_or((address, ""));
    let uri: Uri = address.parse().map_err(|_| "the webhook is not a valid address")?;
    let message = Shape::of(uri.host().unwrap_or_default(), uri.path(), fragment).message(alert);
    #[expect(deprecated, reason = "ring builds with only a C compiler, and keeps the binary small")]
    let tls =
        TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT))
        .user_agent("pitguard")
        .tls_config(tls.build());
    let request = ureq::Agent::from(config.build()).post(uri);
    let request =
        message.headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
    match request.send(&message.body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("the webhook answered {}", response.status())),
        Err(Error::Timeout(_)) => Err(format!("no answer in {} s", TIMEOUT.as_secs())),
        Err(Error::HostNotFound) => Err("the webhook's host is unknown".to_owned()),
        Err(Error::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
            Err("TLS failed, or the certificate is not trusted".to_owned())
        }
        Err(Error::Io(error)) => Err(format!("the connection failed: {}", error.kind())),
        Err(_) => Err("the request failed".to_owned()),
    }
}
