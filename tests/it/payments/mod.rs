//! Refunds on a payment system that has Stripe's shape, judged by that system's own data.

mod caps;
mod lookups;
mod offers;
mod slow;
mod sql;
mod stripe;

use std::ops::{Deref, DerefMut};

use sayso::model::call::CallStatus;
use sayso::model::effect::EffectState;
use sayso::model::ids::CallId;
use sayso::model::incident::IncidentKind;
use sayso::model::listing::Listing;
use sayso::model::source::Source;
use serde_json::{Value, json};

use self::stripe::Stripe;
use crate::refunds::manual::blocks;
use crate::support::{Agent, Desk, Person, Site, until};

const RECIPE: &str = include_str!("../../../assets/recipes/stripe-refund.toml");
const REFUND: &str = "create_refund";

/// A site in front of Stripe's likeness, with an approver and an agent of `acme`.
struct Platform {
    site: Site,
    stripe: Stripe,
    ben: Person,
    /// Its limit is 100.00 USD.
    bot: Agent,
}

fn refund(payment: &str, amount: i64) -> Value {
    json!({"payment_intent": payment, "amount": amount})
}

/// The shipped contract, with each of these replaced.
fn recipe_with(changes: &[(&str, &str)]) -> String {
    changes.iter().fold(RECIPE.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

impl Platform {
    async fn start(contract: &str) -> Self {
        let stripe = Stripe::start().await;
        Self::of(Site::start(&stripe.config()).await, stripe, contract).await
    }

    /// With a real `sayso serve`.
    async fn spawn(contract: &str) -> Self {
        let stripe = Stripe::start().await;
        Self::of(Site::spawn(&stripe.config()).await, stripe, contract).await
    }

    async fn of(site: Site, stripe: Stripe, contract: &str) -> Self {
        site.admit(&stripe.pointed_here(contract)).await;
        let ben = site.person("ben", &["approver"], &["owners"]).await;
        let bot = site.agent(terms("100 USD")).await;
        Self { site, stripe, ben, bot }
    }

    async fn refund(&self, payment: &str, amount: i64) -> crate::support::Reply {
        self.bot.call(REFUND, refund(payment, amount)).await
    }

    async fn effect_becomes(&self, id: &CallId, state: EffectState) {
        let is_so = async || self.call(id).await.call.effect_state() == Some(state);
        until(&format!("the effect to be {state}"), is_so).await;
    }

    /// Oldest first.
    async fn incidents(&self) -> Vec<(IncidentKind, CallId)> {
        let all = self.admin.client.incidents(&Listing::default()).await.unwrap().items;
        let mut all: Vec<_> = all.into_iter().map(|it| (it.kind, it.call.unwrap())).collect();
        all.sort_by(|a, b| a.1.cmp(&b.1));
        all
    }

    /// Why a contract cannot be proposed, or else cannot be admitted.
    async fn refusal_of(&self, contract: &str) -> String {
        let source = Source::new("c.toml", &self.stripe.pointed_here(contract));
        let client = &self.admin.client;
        match client.propose(&source).await.map(|it| it.capability) {
            Ok(it) => client.admit(&it.id, it.digest, false).await.unwrap_err().to_string(),
            Err(error) => error.to_string(),
        }
    }
}

fn terms(limit: &str) -> Value {
    json!({"tenant": "acme", "user": "sam", "limit": limit, "expires": "30d"})
}

impl Deref for Platform {
    type Target = Site;
    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Platform {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}

#[tokio::test]
async fn the_tenant_is_the_customers() {
    let it = Platform::start(RECIPE).await;
    assert_eq!(it.refund("pi_ann_1", 2500).await.is("allowed").decision()["effect"], "verified");
    let told = async |payment: &str| {
        it.refund(payment, 100).await.denied("resource-not-found").text().replace(payment, "X")
    };
    let unknown = told("pi404").await;
    for payment in ["pi_gus_1", "pi_guest_1", "pi_gone_1"] {
        assert_eq!(told(payment).await, unknown, "{payment}");
    }
    assert_eq!(it.stripe.paid(), [2500]);
}

#[tokio::test]
async fn stripes_minor_units_are_read_as_stripe_means_them() {
    let it = Platform::start(RECIPE).await;
    for (currency, amount, means) in [
        ("isk", 50_000, "500 ISK"),
        ("ugx", 50_000, "500 UGX"),
        ("mga", 500, "500.00 MGA"),
        ("jpy", 500, "500 JPY"),
        ("kwd", 5120, "5.120 KWD"),
        ("eur", 500, "5.00 EUR"),
    ] {
        let held = it.refund(&format!("pi_ann_{currency}"), amount).await.is("held");
        assert_eq!(it.call(&held.id()).await.call.request.amount, means.parse().ok());
    }
    it.refund("pi_ann_isk", 550).await.denied("invalid-amount");
}

#[tokio::test]
async fn without_an_amount_what_is_left_is_judged() {
    let it = Platform::start(RECIPE).await;
    it.refund("pi_ann_1", 2500).await.is("allowed");
    let rest = it.bot.call(REFUND, json!({"payment_intent": "pi_ann_1"})).await.is("held");
    assert_eq!(it.call(&rest.id()).await.call.request.amount, "4975 USD".parse().ok());
}

#[tokio::test]
async fn the_contract_without_tenants_refunds_a_guest() {
    let contract = include_str!("../../../assets/recipes/stripe-refund-no-tenants.toml");
    let it = Platform::start(contract).await;
    for (payment, name) in [("pi_guest_1", "a guest"), ("pi_gus_1", "gus")] {
        let call = it.call(&it.refund(payment, 700).await.is("allowed").id()).await;
        assert_eq!(call.before[0].shown[&"Name".into()], name);
    }
    assert_eq!(it.stripe.paid(), [700, 700]);
}

#[tokio::test]
async fn each_recipe_of_the_manual_pays_a_refund_of_its_own_tenant_alone() {
    let blocks = blocks(include_str!("../../../docs/recipes.md"), "toml");
    let desk = Desk::bare("").await;
    let origin = desk.shop.order_url().replace("/v1/orders/{id}", "");
    let books = format!("[providers.books]\nsql = 'sqlite:{}'\n", desk.shop.database().display());
    desk.configure(&(books + &desk.shop.providers_toml()));
    desk.admin.client.refresh_providers().await.unwrap();
    desk.apply_policy("permit (principal, action, resource);").await;
    assert_eq!(blocks.len(), 5);
    for (cents, tables) in (1..).zip(&blocks[1..]) {
        let tables =
            tables.replace("https://billing.example.com", &origin).replace("billing", "orders");
        desk.admit(&format!(
            "id = 'r'\nprovider = 'shop'\ntool = 'refund_order'\neffect = 'write'\n{tables}"
        ))
        .await;
        let bot = desk.bot().await;
        let pay =
            async |order| bot.call("refund_order", crate::support::refund(order, cents)).await;
        let effect = if tables.contains("[verify]") { "verified" } else { "no-verifier" };
        assert_eq!(pay("A-1001").await.is("allowed").decision()["effect"], effect, "{tables}");
        pay("G-2001").await.denied("resource-not-found");
    }
    assert_eq!(desk.paid("A-1001"), [1, 2, 3, 4]);
}
