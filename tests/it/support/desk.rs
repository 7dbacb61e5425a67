//! A support desk: a [`Site`] in front of the sample shop, with two approvers.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use sayso::demo::samples;
use sayso::demo::shop::{Habit, Order, Shop};
use sayso::model::incident::Incident;
use sayso::model::listing::Listing;
use sayso::model::time::SystemClock;
use serde_json::{Value, json};

use super::{Agent, Person, Site};

/// The shop's orders are in `src/demo/shop/data.sql`. It takes only this site's per-call tokens.
pub struct Desk {
    pub site: Site,
    pub shop: Shop,
    /// An approver in `owners`. `ana` issues the delegations, so she cannot approve a payment.
    pub ben: Person,
    /// Another.
    pub cleo: Person,
}

/// The arguments of `refund_order`.
pub fn refund(order: &str, cents: i64) -> Value {
    json!({"order_id": order, "amount_cents": cents})
}

impl Desk {
    /// The default policy, and the sample contracts of `get_order`, `refund_order` and `set_note`.
    /// `settings` are the keys of `sayso.toml` that come before the providers.
    pub async fn start(settings: &str) -> Self {
        Self::bare(settings).await.stocked().await
    }

    /// Like [`Self::start`], with a real `sayso serve`.
    pub async fn spawn(settings: &str) -> Self {
        let shop = Shop::start().await.unwrap();
        let site = Site::spawn(&format!("{settings}\n{}", shop.providers_toml())).await;
        Self::of(site, shop).await.stocked().await
    }

    /// Like [`Self::start`], with nothing admitted.
    pub async fn bare(settings: &str) -> Self {
        Self::with_habits(settings, &[]).await
    }

    /// Like [`Self::bare`], in front of a shop that has these habits.
    pub async fn with_habits(settings: &str, habits: &[Habit]) -> Self {
        let shop = Shop::start_with(habits).await.unwrap();
        Self::of(Site::start(&format!("{settings}\n{}", shop.providers_toml())).await, shop).await
    }

    /// For a site that the test has configured with [`Shop::providers_toml`].
    pub async fn of(site: Site, shop: Shop) -> Self {
        // Per-call tokens are dated by the wall clock, whatever the server's says.
        shop.guard(&site.url(), Arc::new(SystemClock)).await.unwrap();
        let approver = async |name| site.person(name, &["approver"], &["owners"]).await;
        let (ben, cleo) = tokio::join!(approver("ben"), approver("cleo"));
        Self { site, shop, ben, cleo }
    }

    async fn stocked(self) -> Self {
        for contract in [samples::read(), samples::refund(), samples::note()] {
            self.admit(&contract.text).await;
        }
        self
    }

    /// `support-bot`, acting for `sam` at `acme`, with a limit of 100.00 USD and no budget.
    pub async fn bot(&self) -> Agent {
        self.bot_with(json!({})).await
    }

    /// Like [`Self::bot`], with some terms changed as in [`Site::agent`]. Null removes one.
    pub async fn bot_with(&self, changes: Value) -> Agent {
        let mut terms =
            json!({"agent": "support-bot", "user": "sam", "tenant": "acme", "limit": "100 USD"});
        terms.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.agent(terms).await
    }

    /// The refunds of an order in the shop's database, oldest first.
    pub fn paid(&self, order: &str) -> Vec<i64> {
        let all = self.shop.data().refunds().unwrap();
        all.iter().filter(|it| it.order_id == order).map(|it| it.amount_cents).collect()
    }

    /// How many refunds reached the shop, whatever it did with them.
    pub fn sent(&self) -> usize {
        self.shop.count("refund_order")
    }

    pub fn order(&self, id: &str) -> Order {
        self.shop.data().order(id).unwrap().unwrap()
    }

    /// Adds paid orders of `acme` for 10,000.00 USD each, and gives their ids.
    pub fn add_orders(&self, count: usize) -> Vec<String> {
        let ids: Vec<_> = (0..count).map(|number| format!("N-{number}")).collect();
        for id in &ids {
            self.shop.data().put_order(&Order::new(id, "acme", 1_000_000)).unwrap();
        }
        ids
    }

    /// The open incidents, newest first.
    pub async fn incidents(&self) -> Vec<Incident> {
        self.admin.client.incidents(&Listing::default()).await.unwrap().items
    }
}

impl Deref for Desk {
    type Target = Site;
    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Desk {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}
