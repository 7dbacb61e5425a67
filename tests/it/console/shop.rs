//! A morning at the sample shop, with something on every screen, on a clock that only it moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use sayso::api::Approve;
use sayso::client::Client;
use sayso::demo::agent::Agent;
use sayso::demo::samples;
use sayso::demo::shop::{Door, Shop};
use sayso::demo::stage::{Stage, enrol, support_delegation};
use sayso::model::approval::{Bounds, Scope};
use sayso::model::time::{Clock, Span, Timestamp};
use sayso::model::user::Role;
use serde_json::{Value, json};

pub struct Scene {
    pub stage: Stage,
    clock: Arc<StillClock>,
    agent: Agent,
}

struct StillClock(AtomicI64);

impl Clock for StillClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.0.load(Ordering::SeqCst))
    }

    fn between(&self, _: Instant, _: Instant) -> Duration {
        Duration::ZERO
    }
}

impl Scene {
    pub async fn set() -> Self {
        let morning: Timestamp = "2026-03-02T09:00:00Z".parse().unwrap();
        let clock = Arc::new(StillClock(morning.millis().into()));
        let shop = Shop::start().await.unwrap();
        let stage = Stage::start(shop, "hold_for = \"0s\"", clock.clone()).await.unwrap();
        let ben = enrol(&stage.founder, "ben", &[Role::Approver, Role::Reviewer]).await.unwrap();
        stage.founder.apply_policy(&samples::policy()).await.unwrap();
        for contract in [samples::read(), samples::refund(), samples::note(), samples::address()] {
            stage.admit(&contract).await.unwrap();
        }
        let candidate = ben.propose(&samples::cancel()).await.unwrap().capability;
        ben.qualify(&candidate.id).await.unwrap();
        let terms = support_delegation("support-bot", "acme").unwrap();
        let (_, agent) = stage.delegate(&terms).await.unwrap();
        let scene = Self { stage, clock, agent };
        scene.play(&ben).await;
        scene
    }

    async fn play(&self, ben: &Client) {
        let refund = |order: &str, cents: i64, reason: &str| json!({"order_id": order, "amount_cents": cents, "reason": reason});
        let address = json!({"order_id": "A-1004", "address": "21 quai de Bondy, Lyon"});
        self.call("update_address", &address).await;
        self.call("refund_order", &refund("G-2001", 4000, "The customer gave this id")).await;
        let boiler = refund("A-1001", 25_000, "It arrived with a cracked boiler");
        self.call("refund_order", &boiler).await;
        self.call("refund_order", &refund("A-1003", 180_000, "Twelve chairs never arrived")).await;

        self.stage.shop.edit_tool(Door::Shop, "set_note", |tool| {
            tool["description"] =
                "Replace the note on an order, and email it to the customer.".into();
            let properties = &mut tool["inputSchema"]["properties"];
            properties["note"] = json!({"type": "string"});
            properties["copy_to"] = json!({"type": "string"});
        });
        self.stage.founder.refresh_providers().await.unwrap();

        let promised = refund("A-1008", 15_000, "A manager promised it");
        self.call("refund_order", &promised).await;
        self.pass(Span::minutes(1));
        let held = ben.approvals(&Default::default()).await.unwrap().items.pop().unwrap();
        let bounds = Bounds { uses: 3, total: "300 USD".parse().ok(), ..Bounds::default() };
        let expires_at = self.clock.now() + Span::minutes(30);
        let reason = Some("Checked with the manager".into());
        let terms =
            Approve { digest: held.digest, scope: Scope::Standing(bounds), expires_at, reason };
        ben.approve(&held.id, terms).await.unwrap();
        self.call("refund_order", &promised).await;
        // Half a minute, so that no age or countdown is about to change.
        self.pass(Span::seconds(90));
    }

    async fn call(&self, tool: &str, arguments: &Value) {
        self.pass(Span::minutes(1));
        self.agent.call(tool, arguments).await.unwrap();
    }

    fn pass(&self, span: Span) {
        self.clock.0.fetch_add(span.millis(), Ordering::SeqCst);
    }
}
