//! A payments provider as others write them: its schemas are open, it matches keys without case,
//! and it trims ids and ignores their case.

use std::collections::VecDeque;
use std::future::ready;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Agent, Mock, Person, Site, contract, text_result};

pub const RESOURCE: &str = r#"
[resource]
id = "arguments.order_id"
observer = { provider = "mock", tool = "get_order", arguments = "{'order_id': id}" }
tenant = "resource.tenant"
"#;

pub const AMOUNT: &str = r#"
[amount]
value = "arguments.amount_cents"
unit = "minor"
currency = "'USD'"
"#;

pub const VERIFY: &str = r#"
[verify]
expect = "after.refunded == before.refunded + amount"
within = "0s"
"#;

/// When the money of one refund moves.
#[derive(Clone, Copy, PartialEq)]
pub enum Pays {
    Now,
    /// At [`Till::pay_late`].
    Late,
    Never,
}

#[derive(Default)]
struct Books {
    paid: Vec<(String, i64)>,
    late: Vec<(String, i64)>,
    script: VecDeque<(Pays, Value)>,
}

pub struct Till {
    pub mock: Mock,
    books: Arc<Mutex<Books>>,
}

/// A site in front of a till, with an approver and an agent of `acme`, whose orders begin with `#A`.
pub struct Counter {
    pub site: Site,
    pub till: Till,
    pub ben: Person,
    /// Its limit and its budget are 100.00 USD.
    pub bot: Agent,
}

pub fn failure(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

/// The refund's contract: top-level keys, then tables.
pub fn refund_contract(parts: &[&str]) -> String {
    contract("refund", "financial") + &parts.concat()
}

fn argument<'a>(arguments: &'a Value, name: &str) -> &'a Value {
    let mut members = arguments.as_object().unwrap().iter();
    let odd = members.find(|(key, _)| *key != name && key.eq_ignore_ascii_case(name));
    odd.map_or(&arguments[name], |(_, value)| value)
}

fn order(arguments: &Value) -> String {
    argument(arguments, "order_id").as_str().unwrap().trim().to_uppercase()
}

impl Till {
    pub async fn start() -> Self {
        let (mock, books) = (Mock::start(&[]).await, Arc::<Mutex<Books>>::default());
        let fields = json!({"order_id": {"type": "string"}, "amount_cents": {"type": "integer"}});
        let schema = json!({"type": "object", "properties": fields});
        let tool = |(name, reads)| json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads}});
        mock.set_tools(
            [("get_order", true), ("refund", false), ("find_order", false)].map(tool).into(),
        );
        for reader in ["get_order", "find_order"] {
            let books = books.clone();
            mock.on(reader, move |arguments| {
                let (id, books) = (order(&arguments), books.lock().unwrap());
                let refunded: i64 = books.paid.iter().filter(|it| it.0 == id).map(|it| it.1).sum();
                let tenant = if id.starts_with("#A") { "acme" } else { "globex" };
                let order = json!({"id": id, "tenant": tenant, "refunded": refunded});
                ready(json!({"content": [], "structuredContent": order}))
            });
        }
        let theirs = books.clone();
        mock.on("refund", move |arguments| {
            let mut books = theirs.lock().unwrap();
            let cents = argument(&arguments, "amount_cents").as_i64().unwrap_or(1);
            let (pays, answer) =
                books.script.pop_front().unwrap_or((Pays::Now, text_result("Paid.")));
            match pays {
                Pays::Now => books.paid.push((order(&arguments), cents)),
                Pays::Late => books.late.push((order(&arguments), cents)),
                Pays::Never => {}
            }
            ready(answer)
        });
        Self { mock, books }
    }

    /// What the next refund does, and what it answers.
    pub fn next(&self, pays: Pays, answer: Value) {
        self.books.lock().unwrap().script.push_back((pays, answer));
    }

    pub fn pay_late(&self) {
        let books = &mut *self.books.lock().unwrap();
        books.paid.append(&mut books.late);
    }

    pub fn pay_by_hand(&self, order: &str, cents: i64) {
        self.books.lock().unwrap().paid.push((order.into(), cents));
    }

    /// In cents, oldest first.
    pub fn paid(&self) -> Vec<i64> {
        self.books.lock().unwrap().paid.iter().map(|payment| payment.1).collect()
    }

    pub fn sent(&self) -> usize {
        self.mock.calls("refund").len()
    }
}

impl Counter {
    /// With a tenant, an amount and `[verify]`.
    pub async fn start() -> Self {
        Self::with(&[RESOURCE, AMOUNT, VERIFY]).await
    }

    pub async fn with(contract: &[&str]) -> Self {
        let till = Till::start().await;
        Self::of(Site::start(&till.mock.config()).await, till, contract).await
    }

    pub async fn of(site: Site, till: Till, contract: &[&str]) -> Self {
        site.admit(&refund_contract(contract)).await;
        let ben = site.person("ben", &["approver"], &["owners"]).await;
        let bot = site.agent(terms("100 USD")).await;
        Self { site, till, ben, bot }
    }

    /// An agent with the same limit, and a budget that is in nobody's way.
    pub async fn rich_bot(&self) -> Agent {
        self.agent(terms("9000 USD")).await
    }

    /// How many cents of an agent's budget are reserved.
    pub async fn spent(&self, agent: &Agent) -> i64 {
        let detail = self.admin.client.delegation(&agent.delegation).await.unwrap();
        detail.delegation.spent.unwrap().minor
    }
}

fn terms(budget: &str) -> Value {
    json!({"tenant": "acme", "user": "sam", "limit": "100 USD", "budget": budget})
}

impl Deref for Counter {
    type Target = Site;
    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Counter {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}
