//! An agent that sends far too much.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::harness::*;

/// The order of the records shows who went first, so no time is measured.
#[cfg(target_os = "linux")]
#[test]
fn a_kill_goes_ahead_of_long_requests_that_came_before_it() {
    const CONNECTIONS: usize = 200;
    let home = Home::new(&format!("max_requests_per_s = 1000\n{SIMULATED}"));
    let daemon = home.start();
    let token = home.cli(&["agent", "add", "reader", "--read-only"]).ok();
    let request = |path: &str, body: String| {
        let (token, length) = (token.trim(), body.len());
        let mut stream = TcpStream::connect(daemon.address()).unwrap();
        write!(stream, "GET /v1/health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        assert!(stream.read(&mut [0; 1024]).unwrap() > 0);
        let head = format!("Host: localhost\r\nConnection: close\r\nAuthorization: Bearer {token}");
        (
            stream,
            format!("POST {path} HTTP/1.1\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}"),
        )
    };
    let long = json!({"account": "sim", "reply": "{".repeat(7000)}).to_string();
    let mut requests =
        Vec::from_iter((0..CONNECTIONS).map(|_| request("/v1/actions", long.clone())));
    requests.push(request("/v1/kill", String::new()));

    daemon.signal("STOP");
    for (stream, text) in &mut requests {
        stream.write_all(text.as_bytes()).unwrap();
    }
    daemon.signal("CONT");
    for (stream, _) in &mut requests {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    let (killed_at, refusals) =
        (home.records("kill_engaged")[0]["seq"].as_u64(), home.records("decision"));
    let ahead = refusals.iter().filter(|it| it["seq"].as_u64() < killed_at).count();
    assert!(refusals.len() == CONNECTIONS && ahead < CONNECTIONS / 10, "{ahead} went ahead");
}
