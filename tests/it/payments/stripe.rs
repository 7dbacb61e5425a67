//! Stripe's likeness: an MCP tool that refunds, and the REST API that reads.
//!
//! The payment `pi_NAME_X` is 5,000.00 of the customer `cus_NAME`, in USD unless X is a currency.
//! `gus` is of `globex`, `gone` cannot be found, and `guest` is no customer at all.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Mock, text_result};

const RECEIVED: i64 = 500_000;

#[derive(Default)]
pub struct Books {
    refunds: Vec<Value>,
    /// New refunds stay pending.
    pub is_slow: bool,
    /// The next refund is declined.
    pub declines: bool,
    pub customers_are_down: bool,
    /// Added to each customer's name.
    pub title: String,
}

type Shared = Arc<Mutex<Books>>;
type Answer = Result<Json<Value>, StatusCode>;

pub struct Stripe {
    pub mock: Mock,
    origin: String,
    books: Shared,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

async fn payment(Path(id): Path<String>) -> Answer {
    let parts = id.strip_prefix("pi_").and_then(|rest| rest.split_once('_'));
    let (name, last) = parts.ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(json!({
        "id": id, "object": "payment_intent", "status": "succeeded", "description": null,
        "amount": RECEIVED, "amount_received": RECEIVED,
        "currency": if last.len() == 3 { last } else { "usd" },
        "customer": (name != "guest").then(|| format!("cus_{name}")),
    })))
}

async fn customer(State(books): State<Shared>, Path(id): Path<String>) -> Answer {
    let books = books.lock().unwrap();
    if books.customers_are_down {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let name = id.strip_prefix("cus_").filter(|it| *it != "gone").ok_or(StatusCode::NOT_FOUND)?;
    let tenant = if name == "gus" { "globex" } else { "acme" };
    let name = format!("{}{name}", books.title);
    Ok(Json(json!({"id": id, "object": "customer", "name": name, "metadata": {"tenant": tenant}})))
}

async fn refunds(
    State(books): State<Shared>,
    Query(query): Query<HashMap<String, String>>,
) -> Answer {
    let books = books.lock().unwrap();
    let of_it =
        books.refunds.iter().rev().filter(|it| it["payment_intent"] == query["payment_intent"]);
    Ok(Json(json!({"object": "list", "has_more": false, "data": of_it.collect::<Vec<_>>()})))
}

impl Stripe {
    pub async fn start() -> Self {
        let (mock, books) = (Mock::start(&[]).await, Shared::default());
        let fields = json!({"payment_intent": {"type": "string"}, "amount": {"type": "integer"}});
        let schema =
            json!({"type": "object", "properties": fields, "required": ["payment_intent"]});
        mock.set_tools(
            ["create_refund", "create_credit"]
                .map(|name| json!({"name": name, "inputSchema": schema}))
                .into(),
        );
        for tool in ["create_refund", "create_credit"] {
            let books = books.clone();
            mock.on(tool, move |arguments| ready(books.lock().unwrap().refund(&arguments)));
        }
        let router = Router::new()
            .route("/v1/payment_intents/{id}", get(payment))
            .route("/v1/customers/{id}", get(customer))
            .route("/v1/refunds", get(refunds))
            .with_state(books.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let serving = tokio::spawn(axum::serve(listener, router).into_future());
        Self { mock, origin, books, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn config(&self) -> String {
        let api = format!("[providers.stripe-api]\nobserver_origins = [\"{}\"]\n", self.origin);
        api + &self.mock.config_as("stripe")
    }

    pub fn pointed_here(&self, contract: &str) -> String {
        contract.replace("https://api.stripe.com", &self.origin)
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// Refunds count from 0, oldest first.
    pub fn set_status(&self, refund: usize, status: &str) {
        self.books().refunds[refund]["status"] = status.into();
    }

    /// Every refund that was created, oldest first.
    pub fn paid(&self) -> Vec<i64> {
        self.books().refunds.iter().map(|it| it["amount"].as_i64().unwrap()).collect()
    }
}

impl Books {
    fn refund(&mut self, arguments: &Value) -> Value {
        if std::mem::take(&mut self.declines) {
            return json!({"content": [{"type": "text", "text": "charge_disputed"}], "isError": true});
        }
        let refund = json!({
            "id": format!("re_{}", self.refunds.len()), "object": "refund",
            "payment_intent": arguments["payment_intent"],
            "amount": arguments["amount"].as_i64().unwrap_or(RECEIVED),
            "status": if self.is_slow { "pending" } else { "succeeded" },
        });
        self.refunds.push(refund.clone());
        text_result(&refund.to_string())
    }
}
