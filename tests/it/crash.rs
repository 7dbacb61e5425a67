//! `kill -9` under load, again and again. Then the shop's data is set against the ledger.
//!
//! `SAYSO_KILLS=1000` makes it a long run.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use sayso::demo::samples;
use sayso::demo::shop::{Order, Shop};
use sayso::ledger::{Event, Record};
use sayso::model::call::CallState;
use sayso::model::ids::CallId;
use serde_json::json;

use crate::support::{Agent, Person, Site, until};

const WORKERS: usize = 8;
const SMALL: i64 = 100;
const ABOVE_LIMIT: i64 = 300;
const BUDGET: i64 = 2500;

/// One refund on an order of its own. Its agent repeats it until it hears how it ended.
struct Errand {
    order: String,
    amount: i64,
    agent: Agent,
    approved: bool,
}

#[derive(Default)]
struct Run {
    orders: AtomicUsize,
    answers: AtomicUsize,
    budget_spent: AtomicBool,
    /// The calls that agents were told had paid, by order.
    paid: Mutex<HashMap<String, CallId>>,
    /// Every call id that an agent was told.
    named: Mutex<HashSet<CallId>>,
}

impl Run {
    async fn new_errand(&self, shop: &Shop, agent: &Agent) -> Errand {
        let number = self.orders.fetch_add(1, Ordering::Relaxed);
        let order = format!("K-{number}");
        shop.data().put_order(&Order::new(&order, "acme", 10_000)).unwrap();
        let amount = if number % 4 == 3 { ABOVE_LIMIT } else { SMALL };
        Errand { order, amount, agent: agent.clone(), approved: false }
    }

    /// False if the server died first.
    async fn finish(&self, errand: &mut Errand, approver: &Person) -> bool {
        loop {
            let arguments = json!({"order_id": errand.order, "amount_cents": errand.amount});
            let meta = json!({"sayso/idempotency-key": errand.order});
            let params = json!({"name": "refund_order", "arguments": arguments, "_meta": meta});
            let Ok(reply) = errand.agent.try_request("tools/call", params).await else {
                return false;
            };
            self.answers.fetch_add(1, Ordering::Relaxed);
            self.named.lock().unwrap().insert(reply.id());
            match (reply.status(), reply.decision()["reason"].as_str()) {
                ("held", _) => {
                    assert!(!errand.approved, "the approval of {} was lost", errand.order);
                    errand.approved = approver.approve(&reply.id()).await.is_ok();
                    continue;
                }
                ("allowed" | "replayed", _) if !reply.is_error() => {
                    self.paid.lock().unwrap().insert(errand.order.clone(), reply.id());
                }
                ("denied", Some("budget-exceeded")) => {
                    self.budget_spent.store(true, Ordering::Relaxed);
                }
                ("unknown", _) => {}
                _ => panic!("{}: {:#}", errand.order, reply.message),
            }
            return true;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_paid_twice_unrecorded_or_forgotten() {
    let kills = std::env::var("SAYSO_KILLS").map_or(6, |count| count.parse().unwrap());
    let shop = Shop::start().await.unwrap();
    let mut site = Site::spawn(&shop.providers_toml()).await;
    shop.guard(&site.url(), std::sync::Arc::new(sayso::model::time::SystemClock)).await.unwrap();
    site.admit(&samples::refund().text).await;
    let approver = site.person("bo", &["approver"], &["owners"]).await;
    let terms = json!({"tenant": "acme", "limit": "2 USD", "budget": "25 USD"});
    let mut agent = site.agent(terms.clone()).await;

    let run = Run::default();
    let mut unfinished: Vec<Option<Errand>> = (0..WORKERS).map(|_| None).collect();
    for kill in 0..kills {
        if run.budget_spent.swap(false, Ordering::Relaxed) {
            agent = site.agent(terms.clone()).await;
        }
        let work = unfinished.iter_mut().map(async |slot| {
            loop {
                let mut errand = match slot.take() {
                    Some(errand) => errand,
                    None => run.new_errand(&shop, &agent).await,
                };
                if !run.finish(&mut errand, &approver).await {
                    return *slot = Some(errand);
                }
            }
        });
        let strike = async {
            let enough = run.answers.load(Ordering::Relaxed) + 1 + kill * 5 % 16;
            while run.answers.load(Ordering::Relaxed) < enough {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            site.kill().await;
        };
        tokio::join!(join_all(work), strike);
        site.serve().await;
    }
    for errand in unfinished.iter_mut().flatten() {
        assert!(run.finish(errand, &approver).await);
    }
    let running = "SELECT id FROM calls WHERE state = 'running' OR effect = 'pending' \
        AND state <> 'unknown'";
    until("recovery", async || site.database.query(running).await.is_empty()).await;

    let mut authorized = HashMap::new();
    for line in site.database.ledger().await {
        let record: Record = serde_json::from_str(&line).unwrap();
        if let Event::CallAuthorized { request, approvers, .. } = record.event {
            let (order, amount) = (request.resources[0].to_string(), request.amount.unwrap().minor);
            assert_eq!(approvers.len(), usize::from(amount == ABOVE_LIMIT), "{order}");
            let earlier = authorized.insert(order.clone(), request.delegation);
            assert!(earlier.is_none(), "{order} was authorized twice");
        }
    }
    let mut sent = HashSet::new();
    for call in shop.received().iter().filter(|call| call.tool == "refund_order") {
        let order = call.arguments["order_id"].as_str().unwrap().to_owned();
        assert!(authorized.contains_key(&order), "{order} was sent with no decision");
        assert!(sent.insert(order.clone()), "{order} was sent twice");
    }
    let (mut spent, mut refunded) = (HashMap::<_, i64>::new(), HashSet::new());
    for refund in shop.data().refunds().unwrap() {
        *spent.entry(&authorized[&refund.order_id]).or_default() += refund.amount_cents;
        assert!(refunded.insert(refund.order_id));
    }
    assert!(spent.values().all(|total| *total <= BUDGET), "{spent:?}");

    let paid = run.paid.into_inner().unwrap();
    assert!(!paid.is_empty());
    for (order, call) in &paid {
        assert!(refunded.contains(order), "{order} was reported paid, and is not");
        assert_eq!(site.call(call).await.call.state, CallState::Succeeded);
    }
    let stored: HashSet<_> =
        site.database.query("SELECT id FROM calls").await.into_iter().collect();
    let named = run.named.into_inner().unwrap();
    assert!(named.iter().all(|call| stored.contains(call.as_str())));
    println!(
        "{kills} kills: {} orders, {} authorized, {} sent, {} paid, {} reported paid",
        run.orders.into_inner(),
        authorized.len(),
        sent.len(),
        refunded.len(),
        paid.len()
    );
}
