//! Clients that each make one call after another, and check every reply.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use sayso::net::http_client;
use serde_json::{Value, json};
use url::Url;

use super::echo::PAYEE;
use crate::measure::{cpu_seconds, quantile};
use crate::support::Reply;

const REVISION: &str = "2025-11-25";

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Read,
    /// A read that counts toward a cap, and has a target that an earlier result vouched for.
    CappedRead,
    /// A `put` on a resource that no other call names, which must come back verified.
    VerifiedWrite,
    /// A verified write with such a cap and such a target.
    CappedWrite,
}

/// Something that answers MCP. Clients are dealt out among its URLs.
#[derive(Clone)]
pub struct Target {
    pub name: &'static str,
    pub urls: Vec<Url>,
    /// One for each client, if it wants any.
    pub tokens: Vec<String>,
    pub work: Work,
    /// Whose CPU time counts, with their children's.
    pub processes: Vec<u32>,
}

pub struct Round {
    pub calls: usize,
    pub per_second: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub cpu_micros_a_call: f64,
}

impl Target {
    pub fn plain(name: &'static str, url: Url) -> Self {
        Self { name, urls: vec![url], tokens: vec![], work: Work::Read, processes: vec![] }
    }

    pub async fn load(&self, clients: usize, time: Duration) -> Round {
        let clients = join_all((0..clients).map(|n| Client::greet(self, n))).await;
        let cpu = || self.processes.iter().map(|pid| cpu_seconds(*pid)).sum::<f64>();
        let (cpu_before, began) = (cpu(), Instant::now());
        let runs = clients.into_iter().map(|client| tokio::spawn(client.run(began + time)));
        let times: Vec<f64> = join_all(runs).await.into_iter().flat_map(Result::unwrap).collect();
        Round {
            calls: times.len(),
            per_second: times.len() as f64 / began.elapsed().as_secs_f64(),
            median_ms: quantile(&times, 0.5),
            p99_ms: quantile(&times, 0.99),
            cpu_micros_a_call: (cpu() - cpu_before) * 1e6 / times.len() as f64,
        }
    }
}

struct Client {
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    work: Work,
}

impl Client {
    async fn greet(target: &Target, number: usize) -> Self {
        let url = target.urls[number % target.urls.len()].clone();
        let mut headers = HeaderMap::new();
        headers.insert("accept", HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(token) = target.tokens.get(number) {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse().unwrap());
        }
        let mut client = Self { http: http_client(&url).unwrap(), url, headers, work: target.work };

        let about = json!({"name": "load", "version": "1"});
        let params = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": about});
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let response = client.post(&hello).send().await.unwrap().error_for_status().unwrap();
        if let Some(session) = response.headers().get("mcp-session-id") {
            client.headers.insert("mcp-session-id", session.clone());
        }
        response.bytes().await.unwrap();
        client.headers.insert("mcp-protocol-version", HeaderValue::from_static(REVISION));
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        client.post(&ready).send().await.unwrap().error_for_status().unwrap();
        client
    }

    fn post(&self, message: &Value) -> reqwest::RequestBuilder {
        self.http.post(self.url.clone()).headers(self.headers.clone()).json(message)
    }

    /// How many milliseconds each call took.
    async fn run(self, deadline: Instant) -> Vec<f64> {
        let mut times = vec![];
        while Instant::now() < deadline {
            let began = Instant::now();
            self.call().await;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        times
    }

    async fn call(&self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let text = format!("call {id}");
        let params = match self.work {
            Work::Read => json!({"name": "echo", "arguments": {"text": text}}),
            Work::VerifiedWrite => json!({"name": "put", "arguments": {"id": text, "number": id}}),
            Work::CappedRead => json!({"name": "tell", "arguments": {"text": text, "to": PAYEE}}),
            Work::CappedWrite => {
                json!({"name": "pay", "arguments": {"id": text, "number": id, "to": PAYEE}})
            }
        };
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let reply = Reply::of(self.post(&call)).await.unwrap();
        let verified = matches!(self.work, Work::Read | Work::CappedRead)
            || reply.decision()["effect"] == "verified";
        let right = reply.message["id"] == id && reply.text() == text && !reply.is_error();
        assert!(right && verified, "{}: {:#}", self.url, reply.message);
    }
}
