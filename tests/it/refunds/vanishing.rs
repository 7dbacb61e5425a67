//! An observer that answers with an error after the call: a deletion, or a failure of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{Mock, Site, contract, text_result};

fn answer(is_error: bool) -> Value {
    let mut result = text_result(r#"{"n": 0}"#);
    result["isError"] = is_error.into();
    result
}

#[tokio::test]
async fn an_error_that_means_gone_is_judged_like_any_other_reading() {
    for (expect, reports_failure, effect) in [
        ("after == null", false, "verified"),
        ("after == null", true, "mismatch"),
        ("after != null && after.n == 1", true, "none"),
    ] {
        let (mock, sent) = (Mock::start(&["get", "put"]).await, Arc::new(AtomicBool::new(false)));
        let seen = sent.clone();
        mock.on("get", move |_| std::future::ready(answer(seen.load(Ordering::SeqCst))));
        mock.on("put", move |_| {
            sent.store(true, Ordering::SeqCst);
            std::future::ready(answer(reports_failure))
        });
        let site = Site::start(&(mock.config() + "observers = ['get']")).await;
        let rules = format!(
            "[resource]\nid = 'arguments.path'\n\
             observer = {{ provider = 'mock', tool = 'get', arguments = \"{{'path': id}}\" }}\n\
             [verify]\nexpect = '{expect}'\nwithin = '0s'\ngone_when = 'text.contains(\"n\")'\n"
        );
        site.admit(&(contract("put", "write") + &rules)).await;
        site.apply_policy("permit (principal, action, resource);").await;
        let reply = site.agent(json!({})).await.call("put", json!({"path": "a"})).await;
        assert_eq!(reply.decision()["effect"], effect, "{expect}: {:#}", reply.message);
    }
}
