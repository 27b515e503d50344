//! Paired mode on loopback, and `pair new`.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::addon::{install, settings};
use crate::harness::*;

fn paired(accounts: &str) -> Home {
    Home::new(&format!("paired_mode = true\npaired_bind = '127.0.0.1:0'\n{accounts}"))
}

fn paired_bind(home: &Home) -> Option<String> {
    let address: Value = serde_json::from_str(&home.read("daemon.json")).unwrap();
    address["paired_bind"].as_str().map(str::to_owned)
}

fn connect(home: &Home) -> TcpStream {
    let stream = TcpStream::connect(paired_bind(home).unwrap()).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream
}

/// The status of a GET from a client that trusts this certificate alone.
#[allow(deprecated, reason = "the daemon has no post-quantum key exchange to offer")]
fn get(home: &Home, certificate: &str, path: &str, headers: &str) -> io::Result<u16> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let client = ClientConnection::new(config.into(), "pitguard".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(client, connect(home));
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\n\r\n")?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    Ok(String::from_utf8_lossy(&status[9..]).parse().unwrap())
}

#[test]
fn the_second_port_is_open_only_in_paired_mode() {
    let home = Home::new(&format!("paired_bind = '127.0.0.1:0'\n{SIMULATED}"));
    let _daemon = home.start();
    assert_eq!(paired_bind(&home), None);
    assert!(!home.path("paired.key").exists());
}

#[test]
fn it_speaks_only_tls_and_asks_for_a_token() {
    let home = paired(SIMULATED);
    let _daemon = home.start();
    let _never_shakes_hands = connect(&home);
    let mut plain = connect(&home);
    plain.write_all(b"GET /v1/health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut answer = Vec::new();
    let _ = plain.read_to_end(&mut answer);
    assert!(!answer.starts_with(b"HTTP"), "{answer:?}");

    let bearer = format!("Authorization: Bearer {}", home.read("agent.token"));
    for (path, headers, status) in [
        ("/v1/health", "Host: mac.local".to_owned(), 200),
        ("/v1/accounts", "Host: mac.local".to_owned(), 401),
        ("/v1/accounts", format!("Host: mac.local\r\n{bearer}"), 200),
        ("/v1/accounts", format!("Host: other.example\r\n{bearer}"), 403),
        ("/v1/accounts", format!("Host: mac.local\r\nOrigin: https://a.example\r\n{bearer}"), 403),
        ("/console", format!("Host: mac.local\r\n{bearer}"), 404),
    ] {
        let got = get(&home, &home.read("paired.crt"), path, &headers).unwrap();
        assert_eq!(got, status, "{path} {headers}");
    }
}

#[test]
fn pair_new_retires_the_token_and_the_certificate_at_once() {
    let home = paired(BRIDGED);
    let daemon = home.start();
    let mut bridge = daemon.bridge();
    let (old_token, old_certificate) = (home.read("link.token"), home.read("paired.crt"));
    let said = home.cli(&["pair", "new"]).ok();
    let token = home.read("link.token");
    assert!(!said.contains(&token) && !daemon.log().contains(&token));

    assert_eq!(bridge.closed(), 4401);
    assert_eq!(Bridge::dial(daemon.address(), &old_token, "Sim101", true).closed(), 4401);
    Bridge::dial(daemon.address(), &token, "Sim101", true).reconcile(&json!([]));
    let health = |certificate: &str| get(&home, certificate, "/v1/health", "Host: localhost");
    assert!(health(&old_certificate).is_err());
    assert_eq!(health(&home.read("paired.crt")).unwrap(), 200);

    let stick = home.dir().with_file_name("stick");
    assert!(install(&home, &stick, &[]).ok().contains("Copy what is in"));
    let settings = settings(&stick);
    assert_eq!(settings["url"], format!("wss://{}/v1/link", paired_bind(&home).unwrap()));
    assert!(said.contains(settings["certificate_sha256"].as_str().unwrap()), "{said}");
}

#[test]
fn pair_new_needs_the_passphrase() {
    let home = paired(BRIDGED);
    home.cli(&["init"]).ok();
    home.cli_with_stdin(&["passphrase", "set", "--passphrase-stdin"], "correct horse\n").ok();
    let token = home.read("link.token");
    assert_eq!(home.cli(&["pair", "new"]).code, 1);
    assert_eq!(home.read("link.token"), token);
    home.cli_with_stdin(&["pair", "new", "--passphrase-stdin"], "correct horse\n").ok();
    assert_ne!(home.read("link.token"), token);
}

#[test]
fn a_damaged_certificate_stops_the_start_and_names_the_remedy() {
    let home = paired(SIMULATED);
    std::fs::write(home.path("paired.crt"), "oops").unwrap();
    let ran = home.cli(&["run"]);
    assert!(ran.code != 0 && ran.stderr.contains("pair new"), "{ran:?}");
    home.cli(&["pair", "new"]).ok();
    home.start().stop();
}
