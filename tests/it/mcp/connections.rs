//! Slow and idle connections cannot keep others out.

use sayso::api::Deny;
use sayso::client::Client;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Rig;
use crate::support::{Agent, PATIENCE, until};

async fn open(agent: &Agent, sends: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", agent.url.port().unwrap())).await.unwrap();
    stream.write_all(sends.as_bytes()).await.unwrap();
    stream
}

/// What the server says before it closes or resets the connection.
async fn last_words(mut stream: TcpStream) -> String {
    let mut said = Vec::new();
    let _ = timeout(PATIENCE, stream.read_to_end(&mut said)).await.expect("it stayed open");
    String::from_utf8(said).unwrap()
}

/// The same agent, with no connection yet.
fn newcomer(agent: &Agent) -> Agent {
    Agent::new(&agent.url, &agent.token, agent.delegation.clone())
}

#[tokio::test]
async fn slow_connections_give_way_and_a_waiting_call_does_not() {
    let rig = Rig::spawn("hold_for = \"10m\"\n[limits]\nconnections = 16").await;
    let waiting = rig.agent.call_in_background("write", json!({}));
    let held = rig.site.held_call().await;

    let unfinished = |path: &str| {
        format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
            Content-Type: application/json\r\nContent-Length: 100\r\n\r\n{{",
            rig.agent.token
        )
    };
    let answered = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    for sends in ["", "POST /mcp HT", answered, &unfinished("/mcp"), &unfinished("/v1/login")] {
        let mut slow = Vec::new();
        for _ in 0..48 {
            slow.push(open(&rig.agent, sends).await);
        }
        newcomer(&rig.agent).call("read", json!({})).await.is("allowed");
        let said = last_words(slow.swap_remove(0)).await;
        assert!(!said.contains("408"), "it was left to time out: {said}");
    }

    let person = Client::open(rig.site.admin.path()).unwrap();
    person.deny(&held.id, Deny { digest: held.digest, reason: "No.".into() }).await.unwrap();
    waiting.await.unwrap().denied("denied-by-owner");
}

#[tokio::test]
async fn a_server_whose_connections_are_all_at_work_says_so() {
    let rig = Rig::spawn("[limits]\nconnections = 4").await;
    let listen = format!(
        "GET /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
        Accept: text/event-stream\r\n\r\n",
        rig.agent.token
    );
    let mut listening = Vec::new();
    for _ in 0..4 {
        let (mut stream, mut status) = (open(&rig.agent, &listen).await, [0; 12]);
        stream.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        listening.push(stream);
    }
    let said = last_words(open(&rig.agent, &listen).await).await;
    assert!(said.starts_with("HTTP/1.1 503") && said.contains("limits.connections"), "{said}");

    listening.pop();
    until("a seat to be free", async || {
        newcomer(&rig.agent).call("read", json!({})).await.status() == "allowed"
    })
    .await;
}
