use serde_json::json;

use super::*;
use crate::demo::agent::Agent;

async fn refunded(reader: &Agent) -> i64 {
    let reply = reader.call("get_order", &json!({"order_id": "A-1001"})).await.unwrap();
    serde_json::from_str::<Order>(&reply.text).unwrap().refunded_cents
}

#[tokio::test]
async fn each_fault_reports_one_thing_and_does_another() {
    let shop = Shop::start().await.unwrap();
    for (fault, reports_success, pays) in [
        (Fault::Pretend, Some(true), false),
        (Fault::Fail, Some(false), false),
        (Fault::FailAfter, Some(false), true),
        (Fault::LoseReply, None, true),
        (Fault::LoseRequest, None, false),
    ] {
        let agent = Agent::connect(&shop.url(Door::Shop), None).await.unwrap();
        let before = shop.data().refunds().unwrap().len();
        shop.fault(fault);
        let reply =
            agent.call("refund_order", &json!({"order_id": "A-1001", "amount_cents": 1})).await;
        assert_eq!(reply.ok().map(|reply| !reply.is_error), reports_success, "{fault:?}");
        assert_eq!(shop.data().refunds().unwrap().len() > before, pays, "{fault:?}");
    }
}

#[tokio::test]
async fn a_lagging_read_path_catches_up() {
    let shop = Shop::start().await.unwrap();
    let agent = Agent::connect(&shop.url(Door::Shop), None).await.unwrap();
    let reader = Agent::connect(&shop.url(Door::Orders), None).await.unwrap();
    shop.lag_reads(1);
    agent.call("refund_order", &json!({"order_id": "A-1001"})).await.unwrap();
    assert_eq!([refunded(&reader).await, refunded(&reader).await], [0, 42_000]);
    assert!(reader.call("refund_order", &json!({"order_id": "A-1002"})).await.unwrap().is_error);
}
