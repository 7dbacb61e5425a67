//! A seeded walk through calls, repeats, decisions, expiry, drift, revocation and restarts. After
//! each step, [`books`] checks the four invariants against the shop's database. The shop has every
//! [`Habit`].
//!
//! `SAYSO_TEST_SEEDS=7` replays one walk, and `SAYSO_TEST_SEEDS=0..100` makes many. A seed fixes the
//! steps; which of two racing steps wins is up to the machine.

mod books;

use std::collections::BTreeMap;

use books::{Books, Promise};
use futures_util::future::join_all;
use sayso::api::{Approve, Settle};
use sayso::demo::samples;
use sayso::demo::shop::{Door, Fault, Habit};
use sayso::ledger::RecordKind;
use sayso::model::approval::{Bounds, Scope};
use sayso::model::call::{CallStatus, CallView as Call};
use sayso::model::listing::Listing;
use sayso::model::time::{Clock, Span};
use serde_json::{Value, json};

use super::{REFUND, TWO_PERSON, impatient, refund_contract};
use crate::support::{Agent, Desk, Reply, until};

const STEPS: usize = 80;
const CAPABILITY: &str = "support.order.refund";
/// Time moves by 20 minutes, and all else lasts an odd multiple of ten, so the real time that a
/// walk takes never decides an expiry.
const APPROVAL_LASTS: Span = Span::minutes(30);
const LIMIT_WINDOW: Span = Span::minutes(130);
const WATCH: Span = Span::minutes(30);

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// One of the last three.
    fn recent<T: Clone>(&mut self, items: &[T]) -> T {
        self.pick(&items[items.len().saturating_sub(3)..])
    }
}

/// A refund, and the agent that asks for it.
#[derive(Clone)]
struct Ask {
    bot: Agent,
    arguments: Value,
}

impl Ask {
    async fn send(&self) -> Reply {
        self.bot.call(REFUND, self.arguments.clone()).await
    }
}

struct Walk {
    desk: Desk,
    dice: Dice,
    orders: Vec<String>,
    bots: Vec<Agent>,
    asks: Vec<Ask>,
    books: Books,
    /// How often each answer came, to show that the walks reach what they are meant to.
    seen: BTreeMap<String, usize>,
}

impl Walk {
    async fn start(seed: u64) -> Self {
        use Habit::*;
        let desk = Desk::with_habits("", &[LooseIds, LooseKeys, OpenSchema, Sessions]).await;
        desk.admit(&samples::read().text).await;
        let last = "id = \"support.order.last\"\nprovider = \"shop\"\ntool = \"last_order\"";
        desk.admit(&format!("{last}\neffect = \"read\"\ntenant_boundary = \"none\"")).await;
        desk.apply_policy(TWO_PERSON).await;
        let window = format!("[amount]\nwindow = \"{LIMIT_WINDOW}\"");
        let contract = impatient(&refund_contract()).replace("[amount]", &window);
        let contract = contract.replace("[verify]", &format!("[verify]\nwatch = \"{WATCH}\""));
        let rules = "[repeat]\nkey = \"arguments.request_id\"\n[approval]\ndecide_within = \"70m\"";
        desk.admit(&format!("{contract}{rules}")).await;
        let mut orders = desk.add_orders(4);
        let respelt: Vec<_> = orders.iter().map(|id| format!("{} ", id.to_lowercase())).collect();
        orders.extend(respelt.into_iter().chain(["G-2001".to_owned()]));
        let (dice, books, seen) = (Dice(seed), Books::default(), BTreeMap::new());
        let mut walk = Self { desk, dice, orders, bots: vec![], asks: vec![], books, seen };
        walk.delegate().await;
        walk.new_ask();
        walk
    }

    async fn step(&mut self) -> &'static str {
        macro_rules! one_of {
            ($($weight:literal $step:ident),+) => {{
                let steps = [$(vec![stringify!($step); $weight]),+].concat();
                let step = self.dice.pick(&steps);
                $(if step == stringify!($step) { Box::pin(self.$step()).await })+
                step
            }};
        }
        one_of!(
            12 call, 6 repeat, 3 race, 5 misbehave, 2 interrupt, 10 approve, 2 deny, 3 settle,
            2 smuggle, 1 peek,
            2 wait, 1 drift, 1 revoke, 1 revoke_grant, 2 delegate, 1 restart
        )
    }

    fn new_ask(&mut self) -> Ask {
        let arguments = json!({
            "order_id": self.dice.pick(&self.orders),
            "amount_cents": self.dice.pick(&[1000, 3000, 4000, 6000, 10_000, 15_000, 20_000, 55_000]),
            "request_id": format!("r{}", self.asks.len()),
        });
        let ask = Ask { bot: self.dice.recent(&self.bots), arguments };
        self.asks.push(ask.clone());
        ask
    }

    /// An earlier refund, half of the time under another token.
    fn old_ask(&mut self) -> Ask {
        let ask = if self.dice.below(2) == 0 { Dice::recent } else { Dice::pick };
        let ask = ask(&mut self.dice, &self.asks);
        let other = self.dice.recent(&self.bots);
        Ask { bot: self.dice.pick(&[ask.bot, other]), arguments: ask.arguments }
    }

    fn hear(&mut self, ask: &Ask, reply: &Reply) {
        let parts = ["status", "reason", "effect"].map(|key| reply.decision()[key].as_str());
        for word in parts.into_iter().flatten() {
            *self.seen.entry(word.to_owned()).or_default() += 1;
        }
        self.books.promise(Promise::of_reply(&ask.arguments, reply));
    }

    async fn send_all(&mut self, asks: Vec<Ask>) {
        for (ask, reply) in asks.iter().zip(join_all(asks.iter().map(Ask::send)).await) {
            self.hear(ask, &reply);
        }
    }

    /// A new refund, alone, so that the model can say exactly what must become of it.
    async fn call(&mut self) {
        let ask = self.new_ask();
        let expected =
            self.books.predict(&ask.bot.delegation, &ask.arguments, self.desk.clock.now());
        let (sent, reply) = (self.desk.sent(), ask.send().await);
        let actual = if self.desk.sent() > sent { "sent" } else { reply.status() };
        assert_eq!(actual, expected, "{} got {:#}", ask.arguments, reply.message);
        self.hear(&ask, &reply);
    }

    async fn repeat(&mut self) {
        let ask = self.old_ask();
        self.send_all(vec![ask]).await;
    }

    async fn race(&mut self) {
        let mut asks = vec![self.new_ask(), self.new_ask(), self.new_ask()];
        asks.extend([self.old_ask(), self.old_ask(), self.old_ask()]);
        self.send_all(asks).await;
    }

    async fn misbehave(&mut self) {
        use Fault::*;
        let faults = [Pretend, Fail, FailAfter, CrashAfter, Late, Late, LoseReply, LoseRequest];
        self.desk.shop.fault(self.dice.pick(&faults));
        self.call().await;
        let again = self.asks.last().unwrap().clone();
        self.send_all(vec![again]).await;
    }

    /// The shop would act on an argument that no gate has read.
    async fn smuggle(&mut self) {
        let mut ask = self.new_ask();
        self.asks.pop();
        let extras = [
            ("Amount_Cents", json!(900_000)),
            ("bonus_cents", json!(900_000)),
            ("ORDER_ID", json!("N-0")),
        ];
        let (key, value) = self.dice.pick(&extras);
        ask.arguments[key] = value;
        let reply = ask.send().await.is("denied");
        self.hear(&ask, &reply);
    }

    /// Another tenant's agent looks an order up, and the shop remembers it.
    async fn peek(&mut self) {
        let other = self.desk.bot_with(json!({"tenant": "globex"})).await;
        let theirs = other.call("get_order", json!({"order_id": "G-2001"})).await.is("allowed");
        assert_eq!(other.call("last_order", json!({})).await.text(), theirs.text());
        let seen = self.dice.recent(&self.bots).call("last_order", json!({})).await;
        assert!(seen.is_error() && !seen.text().contains("G-2001"), "leaked: {}", seen.text());
    }

    /// The payments that were put off come in, and Sayso has to notice each by itself.
    async fn pay_late(&mut self) {
        self.desk.shop.finish_late().await.unwrap();
        self.await_watches().await;
    }

    async fn await_watches(&mut self) {
        until("each doubt to end that can", async || {
            self.books.check(&self.desk).await;
            !self.books.has_stale_doubt(&self.desk)
        })
        .await;
    }

    /// Checks the books while a refund hangs in the shop, and meanwhile repeats or revokes it.
    async fn interrupt(&mut self) {
        let (ask, sent, revokes) = (self.new_ask(), self.desk.sent(), self.dice.below(2) == 0);
        self.desk.shop.mend();
        self.desk.shop.fault(Fault::Hang);
        let mut calls = vec![ask.bot.call_in_background(REFUND, ask.arguments.clone())];
        until("a dispatch or a reply", async || self.desk.sent() > sent || calls[0].is_finished())
            .await;
        self.books.check(&self.desk).await;
        calls.push(ask.bot.call_in_background(REFUND, ask.arguments.clone()));
        if revokes {
            self.revoke_token(&ask.bot).await;
        }
        self.desk.shop.mend();
        for call in calls {
            self.hear(&ask, &call.await.unwrap());
        }
    }

    async fn held_call(&mut self) -> Option<Call> {
        let mut held = self.desk.admin.client.approvals(&Listing::default()).await.unwrap().items;
        held.retain(|call| call.expiry(self.desk.clock.now()).is_none());
        let at = self.dice.below(usize::MAX);
        held.get(at % held.len().max(1)).cloned()
    }

    /// One or both approvers sign, and usually the agent then comes back, twice at once.
    async fn approve(&mut self) {
        // Whoever overrules a doubt has asked the shop what is still on its way.
        self.pay_late().await;
        let Some(call) = self.held_call().await else { return };
        let total = self.dice.pick(&["300 USD", "1200 USD"]).parse().ok();
        let standing = Scope::Standing(Bounds { uses: 3, total, ..Bounds::default() });
        let scope = self.dice.pick(&[Scope::Once, standing]);
        for person in [&self.desk.ben, &self.desk.cleo].into_iter().skip(self.dice.below(2)) {
            let (scope, expires_at) = (scope.clone(), self.desk.clock.now() + APPROVAL_LASTS);
            let terms = Approve { digest: call.digest, scope, expires_at, reason: None };
            if person.client.approve(&call.id, terms).await.is_ok() {
                self.books.promise(Promise::record(&call.id, RecordKind::ApprovalSigned));
            }
        }
        if self.dice.below(4) > 0 {
            let bot = self.bots.iter().find(|bot| bot.delegation == call.request.delegation);
            let arguments = self.desk.call(&call.id).await.arguments.unwrap();
            self.send_all(vec![Ask { bot: bot.unwrap().clone(), arguments }; 2]).await;
        }
    }

    async fn deny(&mut self) {
        let Some(call) = self.held_call().await else { return };
        self.desk.ben.deny(&call.id, "No.").await.unwrap();
        self.books.promise(Promise::record(&call.id, RecordKind::DenialSigned));
    }

    /// An owner looks in the shop, says what happened, and closes the incident.
    async fn settle(&mut self) {
        self.pay_late().await;
        let Some(incident) = self.desk.incidents().await.pop() else { return };
        let id = incident.call.unwrap();
        let (client, doubtful) = (&self.desk.ben.client, self.desk.call(&id).await);
        if doubtful.call.can_be_settled() {
            let happened = self.books.was_paid(&self.desk, &id);
            client.settle(&id, &Settle { happened, reason: "Seen.".into() }).await.unwrap();
            self.books.promise(Promise::record(&id, RecordKind::CallSettled));
        }
        client.resolve_incident(&incident.id, "Seen.").await.unwrap();
        self.books.promise(Promise::record(&incident.id, RecordKind::IncidentResolved));
    }

    async fn wait(&mut self) {
        self.pay_late().await;
        self.desk.clock.advance(self.dice.pick(&["20m", "40m", "80m"]));
        self.await_watches().await;
    }

    /// The tool changes, is called, and changes back; a reviewer then resumes it.
    async fn drift(&mut self) {
        let (sent, id) = (self.desk.sent(), CAPABILITY.parse().unwrap());
        self.desk.shop.edit_tool(Door::Shop, REFUND, |tool| tool["title"] = "Pay twice".into());
        let asks = vec![self.new_ask(), self.old_ask()];
        self.send_all(asks).await;
        self.desk.admin.client.refresh_providers().await.unwrap();
        self.desk.shop.edit_tool(Door::Shop, REFUND, |tool| {
            tool.as_object_mut().unwrap().remove("title");
        });
        let ask = self.new_ask();
        self.hear(&ask, &ask.send().await.is("denied"));
        assert_eq!(self.desk.sent(), sent, "a changed tool was called");
        self.desk.admin.client.resume_capability(&id, "It is back.").await.unwrap();
    }

    /// A revocation races the delegation's own calls.
    async fn revoke(&mut self) {
        let asks = [self.new_ask(), self.old_ask()];
        let calls =
            asks.each_ref().map(|it| it.bot.call_in_background(REFUND, it.arguments.clone()));
        self.revoke_token(&asks[0].bot).await;
        for (ask, call) in asks.iter().zip(calls) {
            self.hear(ask, &call.await.unwrap());
        }
    }

    async fn revoke_token(&mut self, bot: &Agent) {
        if self.desk.admin.client.revoke_delegation(&bot.delegation, "Over.").await.is_ok() {
            self.books.promise(Promise::record(&bot.delegation, RecordKind::DelegationRevoked));
        }
        self.delegate().await;
    }

    async fn revoke_grant(&mut self) {
        let client = &self.desk.ben.client;
        if let Some(grant) = client.grants(&Listing::default()).await.unwrap().items.pop() {
            client.revoke_grant(&grant.id, "Over.").await.unwrap();
            self.books.promise(Promise::record(&grant.id, RecordKind::GrantRevoked));
        }
    }

    async fn delegate(&mut self) {
        let budget = self.dice.pick(&["300 USD", "900 USD", "2000 USD"]);
        let expires = self.dice.pick(&["90m", "250m", "990m"]);
        let bot = self.desk.bot_with(json!({"budget": budget, "expires": expires})).await;
        self.books.promise(Promise::record(&bot.delegation, RecordKind::DelegationIssued));
        self.bots.push(bot);
    }

    async fn restart(&mut self) {
        self.desk.restart().await;
        // Their connections ended with the server.
        let reconnect =
            |bot: &mut Agent| *bot = Agent::new(&bot.url, &bot.token, bot.delegation.clone());
        self.bots
            .iter_mut()
            .chain(self.asks.iter_mut().map(|ask| &mut ask.bot))
            .for_each(reconnect);
    }
}

fn seeds() -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var("SAYSO_TEST_SEEDS") else { return 0..3 };
    match seeds.split_once("..") {
        Some((from, to)) => from.parse().unwrap()..to.parse().unwrap(),
        None => seeds.parse().map(|seed| seed..seed + 1).unwrap(),
    }
}

#[tokio::test]
async fn the_four_invariants_hold_after_every_step() {
    let mut seen = BTreeMap::<String, usize>::new();
    for seed in seeds() {
        println!("to replay this walk: SAYSO_TEST_SEEDS={seed}");
        let mut walk = Walk::start(seed).await;
        walk.books.check(&walk.desk).await;
        for _ in 0..STEPS {
            print!("{} ", walk.step().await);
            walk.books.check(&walk.desk).await;
        }
        let verdict = walk.desk.admin.client.verify_ledger(|_, _| {}).await.unwrap();
        assert!(verdict.ok, "{verdict}");
        walk.books.check_every_decision_was_sent(&walk.desk);
        println!("\n{} dispatches, {:?}", walk.desk.sent(), walk.seen);
        seen.extend(walk.seen);
        walk.desk.stop().await;
    }
    if seeds().count() > 1 {
        for word in [
            "verified",
            "held",
            "replayed",
            "mismatch",
            "budget-exceeded",
            "delegation-revoked",
            "earlier-in-doubt",
            "invalid-arguments",
        ] {
            assert!(seen.contains_key(word), "no walk met {word}");
        }
    }
}
