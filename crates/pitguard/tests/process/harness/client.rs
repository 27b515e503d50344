//! An agent's HTTP client.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request, Response};

use super::{TIMEOUT, eventually};

#[derive(Clone)]
pub struct Client {
    http: ureq::Agent,
    address: String,
    token: String,
}

/// A response. Indexing it indexes its JSON.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `null` if the text is not JSON.
    pub json: Value,
}

impl std::ops::Index<&str> for Answer {
    type Output = Value;
    fn index(&self, key: &str) -> &Value {
        &self.json[key]
    }
}

impl Answer {
    /// Checks the HTTP status and the reason code, or the outcome's status if it has no code.
    #[track_caller]
    pub fn is(self, status: u16, word: &str) -> Self {
        let said = self["reason_code"].as_str().or(self["status"].as_str());
        assert_eq!((self.status, said), (status, Some(word)), "{}", self.text);
        self
    }
}

impl Client {
    pub fn new(address: &str, token: &str) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let http = config.http_status_as_error(false).timeout_global(Some(TIMEOUT * 2)).build();
        Self { http: http.into(), address: address.to_owned(), token: token.trim().to_owned() }
    }

    /// The same daemon as another agent. An empty token sends no `Authorization`.
    pub fn with_token(&self, token: &str) -> Self {
        Self::new(&self.address, token)
    }

    /// The daemon's `IP:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[], body.to_string())
    }

    /// `place_order`.
    pub fn order(&self, arguments: &Value) -> Answer {
        self.post("/v1/orders", arguments)
    }

    /// One JSON-RPC request to `/mcp`.
    pub fn mcp(&self, method: &str, params: &Value) -> Answer {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.post("/mcp", &body)
    }

    /// An MCP tool's result.
    pub fn tool(&self, name: &str, arguments: &Value) -> Value {
        self.mcp("tools/call", &json!({"name": name, "arguments": arguments}))["result"].clone()
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Answer {
        let (head, mut body) = self.open(method, path, headers, body.as_ref()).into_parts();
        let text = body.read_to_string().unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Answer { status: head.status.as_u16(), headers: head.headers, text, json }
    }

    /// The JSON of each server-sent event from now on.
    pub fn events(&self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let response = self.open("GET", path, &[], b"");
        assert_eq!(response.status(), 200);
        let lines = BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap);
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
    }

    /// Waits until every account is ready for orders.
    pub fn wait_ready(&self) {
        eventually("the accounts to be ready", || {
            let listed = self.get("/v1/accounts");
            listed["accounts"].as_array()?.iter().all(|it| it["ready"] == true).then_some(())
        });
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Response<ureq::Body> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header("Accept", "application/json, text/event-stream");
        if !self.token.is_empty() {
            request = request.header("Authorization", format!("Bearer {}", self.token));
        }
        if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
            request = request.header("Content-Type", "application/json");
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        match method {
            "GET" => self.http.run(request.body(()).unwrap()).unwrap(),
            _ => self.http.run(request.body(body).unwrap()).unwrap(),
        }
    }
}
