use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use sayso::api::Pulse;
use sayso::client;
use serde_json::json;

use crate::support::{Mock, PATIENCE, Site, contract, until};

type Pulses = BoxStream<'static, client::Result<Pulse>>;

async fn next(pulses: &mut Pulses) -> client::Result<Pulse> {
    tokio::time::timeout(PATIENCE, pulses.next()).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_listener_hears_of_a_hold_and_catches_up_after_a_restart() {
    let mock = Mock::start(&["write"]).await;
    let mut site = Site::start(&mock.config()).await;
    site.admit(&contract("write", "write")).await;
    let agent = site.agent(json!({})).await;
    let mut pulses = site.admin.client.events();
    let before = next(&mut pulses).await.unwrap();

    agent.call("write", json!({"path": "a"})).await.is("held");
    until("a newer pulse", async || {
        let pulse = next(&mut pulses).await.unwrap();
        pulse.seq > before.seq && pulse.revision != before.revision
    })
    .await;

    site.restart().await;
    until("the stream to end", async || next(&mut pulses).await.is_err()).await;
    agent.call("write", json!({"path": "b"})).await.is("held");
    let first = next(&mut site.admin.client.events()).await.unwrap();
    assert_eq!(usize::try_from(first.seq).unwrap(), site.database.ledger().await.len());
}

#[tokio::test]
async fn the_stream_of_a_revoked_person_ends() {
    let site = Site::start("").await;
    let bo = site.person("bo", &["auditor"], &[]).await;
    let mut pulses = bo.client.events();
    next(&mut pulses).await.unwrap();
    site.admin.client.revoke_user(&"bo".parse().unwrap(), "left").await.unwrap();
    until("the stream to end", async || next(&mut pulses).await.is_err()).await;
    assert!(matches!(next(&mut bo.client.events()).await, Err(client::Error::Refused(_))));
}
