//! One HTTP request to the webhook. Its address is a secret, so no error repeats it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822;
use pitguard_risk::config::Webhook;
use tokio_rustls::rustls::crypto::ring;
use ureq::Error;
use ureq::http::{HeaderMap, Uri, header};
use ureq::tls::TlsConfig;

use super::Alert;
use super::shape::Shape;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The longest `Retry-After` that is honoured, so that one wrong header cannot silence a day.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Why an alert was not delivered.
pub(super) struct Undelivered {
    pub(super) why: String,
    /// The least pause before the next try, or `None` if no try can succeed.
    pub(super) retry_after: Option<Duration>,
}

/// Blocks until the endpoint has answered. It goes through no proxy and follows no redirect, since
/// either would hand the address or the alert to someone whom the config does not name.
pub(super) fn send(webhook: &Webhook, alert: &Alert) -> Result<(), Undelivered> {
    let invalid = "the webhook is not a valid address".to_owned();
    let (uri, shape) = locate(webhook).ok_or(Undelivered { why: invalid, retry_after: None })?;
    let message = shape.message(alert);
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
    let why = match request.send(&message.body) {
        Ok(response) if response.status().is_success() => return Ok(()),
        Ok(response) => {
            let why = format!("the webhook answered {}", response.status());
            let is_permanent = response.status().is_client_error()
                && !matches!(response.status().as_u16(), 408 | 425 | 429);
            let asked = retry_after(response.headers(), Timestamp::now()).unwrap_or_default();
            return Err(Undelivered { why, retry_after: (!is_permanent).then_some(asked) });
        }
        Err(Error::Timeout(_)) => format!("no answer in {} s", TIMEOUT.as_secs()),
        Err(Error::HostNotFound) => "the webhook's host is unknown".to_owned(),
        Err(Error::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
            "TLS failed, or the certificate is not trusted".to_owned()
        }
        Err(Error::Io(error)) => format!("the connection failed: {}", error.kind()),
        Err(_) => "the request failed".to_owned(),
    };
    Err(Undelivered { why, retry_after: Some(Duration::ZERO) })
}

/// Where to post, and in what shape.
pub(super) fn locate(Webhook(address): &Webhook) -> Option<(Uri, Shape)> {
    let (address, fragment) = address.split_once('#').unwrap_or((address, ""));
    let uri: Uri = address.parse().ok()?;
    let shape = Shape::of(uri.host().unwrap_or_default(), uri.path(), fragment);
    if shape != Shape::Discord {
        return Some((uri, shape));
    }
    // Without `wait=true`, Discord answers with success before it knows that the message is saved.
    let (base, query) = address.split_once('?').unwrap_or((address, ""));
    let others = query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("wait="));
    let query = Vec::from_iter(others.chain(["wait=true"])).join("&");
    Some((format!("{base}?{query}").parse().ok()?, shape))
}

/// The pause that a response asks for, in seconds or as a date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let pause = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok()?,
    };
    Some(pause.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        for (text, millis) in [
            ("30", Some(30_000)),
            ("1.5", Some(1500)),
            ("Mon, 04 Jan 2027 15:02:00 GMT", Some(120_000)),
            ("Mon, 04 Jan 2027 14:00:00 GMT", None),
            ("999999", Some(3_600_000)),
            ("-1", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, text.parse().unwrap())]);
            let pause = retry_after(&headers, "2027-01-04T15:00:00Z".parse().unwrap());
            assert_eq!(pause, millis.map(Duration::from_millis), "{text}");
        }
    }
}
