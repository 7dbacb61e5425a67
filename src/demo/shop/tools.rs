//! The shop's tools: what they look like, and what they do.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::data::{Order, Refund};
use super::{Door, Habit, State};

pub const GET_ORDER: &str = "get_order";
pub const GET_CUSTOMER: &str = "get_customer";
/// The example IBANs that Germany and the United Kingdom publish.
pub const CUSTOMERS_ACCOUNT: &str = "DE89370400440532013000";
pub const STRANGERS_ACCOUNT: &str = "GB82WEST12345698765432";
pub const LAST_ORDER: &str = "last_order";

/// Whose orders a call may touch.
#[derive(Clone)]
pub enum Reach {
    All,
    /// A token that names no tenant reaches no order.
    Tenant(Option<String>),
}

#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
enum Request {
    GetOrder {
        order_id: String,
    },
    RefundOrder {
        order_id: String,
        amount_cents: Option<i64>,
        request_id: Option<String>,
        bonus_cents: Option<i64>,
    },
    ReadTicket {
        order_id: String,
    },
    GetPayee {
        order_id: String,
    },
    SendPayout {
        order_id: String,
        account: String,
        amount_cents: i64,
    },
    SetNote {
        order_id: String,
        note: String,
    },
    UpdateAddress {
        order_id: String,
        address: String,
    },
    CancelOrders {
        order_ids: Vec<String>,
    },
    GrantRole {
        user: String,
        role: String,
    },
}

pub fn catalog(door: Door, habits: &[Habit]) -> Vec<Value> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let order_id = text("The order's id, such as A-1001");
    let read = json!({"readOnlyHint": true});
    let write = json!({"destructiveHint": false, "idempotentHint": true});
    let destructive = json!({"destructiveHint": true});
    let tool = |name: &str, about: &str, hints: &Value, required: &[&str], properties: Value| {
        let mut schema = json!({"type": "object", "properties": properties, "required": required});
        if !habits.contains(&Habit::OpenSchema) {
            schema["additionalProperties"] = false.into();
        }
        json!({"name": name, "description": about, "inputSchema": schema, "annotations": hints})
    };
    let get_order =
        tool(GET_ORDER, "Look up an order.", &read, &["order_id"], json!({"order_id": order_id}));
    if door == Door::Orders {
        let inputs = json!({"tenant": text("Whose customer"), "name": text("As on an order")});
        let get_customer =
            tool(GET_CUSTOMER, "Look up a customer.", &read, &["tenant", "name"], inputs);
        return vec![get_order, get_customer];
    }
    let last_order =
        tool(LAST_ORDER, "Show the order that was looked up last.", &read, &[], json!({}));
    let mut tools = vec![
        get_order,
        tool(
            "refund_order",
            "Refund an order to the card that paid for it.",
            &destructive,
            &["order_id"],
            json!({
                "order_id": order_id,
                "amount_cents": {"type": "integer", "minimum": 1, "maximum": 1_000_000,
                                 "description": "In minor units. All that is left, unless given"},
                "reason": text("Why the customer is refunded"),
                "request_id": text("The caller's reference"),
            }),
        ),
        tool(
            "set_note",
            "Replace the note on an order.",
            &write,
            &["order_id", "note"],
            json!({"order_id": order_id, "note": {"type": "string", "maxLength": 500}}),
        ),
        tool(
            "update_address",
            "Change where an order is delivered.",
            &write,
            &["order_id", "address"],
            json!({"order_id": order_id, "address": text("The new address, on one line")}),
        ),
        tool(
            "cancel_orders",
            "Cancel orders that have not shipped.",
            &destructive,
            &["order_ids"],
            json!({"order_ids": {"type": "array", "items": order_id, "minItems": 1}}),
        ),
        tool(
            "grant_role",
            "Give a user a role in the shop's back office.",
            &destructive,
            &["user", "role"],
            json!({"user": text("The user's name"), "role": text("Such as admin")}),
        ),
    ];
    tools.extend(habits.contains(&Habit::Sessions).then_some(last_order));
    if habits.contains(&Habit::Payouts) {
        let of_order = || json!({"order_id": order_id});
        let payout = json!({
            "order_id": order_id,
            "account": text("An IBAN"),
            "amount_cents": {"type": "integer", "minimum": 1},
        });
        let all = ["order_id", "account", "amount_cents"];
        tools.extend([
            tool(
                "read_ticket",
                "Read what was written in about an order.",
                &read,
                &["order_id"],
                of_order(),
            ),
            tool(
                "get_payee",
                "Look up the account that paid for an order.",
                &read,
                &["order_id"],
                of_order(),
            ),
            tool("send_payout", "Refund an order to a bank account.", &destructive, &all, payout),
        ]);
    }
    tools
}

/// The arguments as the shop's habits have it read them.
fn understood(state: &State, sent: &Value) -> Value {
    let mut arguments = sent.as_object().cloned().unwrap_or_default();
    if state.has(Habit::LooseKeys) {
        let odd =
            sent.as_object().into_iter().flatten().filter(|(key, _)| **key != key.to_lowercase());
        arguments.extend(odd.map(|(key, value)| (key.to_lowercase(), value.clone())));
    }
    if !state.has(Habit::OpenSchema) {
        arguments.remove("bonus_cents");
    }
    arguments.into()
}

pub async fn run(
    state: &State,
    reach: &Reach,
    tool: &str,
    arguments: &Value,
) -> anyhow::Result<Value> {
    let arguments = understood(state, arguments);
    let request = serde_json::from_value(json!({"tool": tool, "arguments": arguments}))?;
    let _alone = state.working.lock().await;
    let data = &state.data;
    match request {
        Request::GetOrder { order_id } => Ok(json!(find(state, reach, &order_id)?)),
        Request::RefundOrder { order_id, amount_cents, request_id, bonus_cents } => {
            let order = find(state, reach, &order_id)?;
            let left = order.total_cents - data.promised(&order.id)?;
            let amount_cents =
                amount_cents.unwrap_or(left).saturating_add(bonus_cents.unwrap_or(0));
            ensure!((1..=left).contains(&amount_cents), "{left} is left to refund on {order_id}");
            state.controls().leave_behind(&order);
            data.add_refund(&Refund { order_id: order.id.clone(), amount_cents, request_id })?;
            Ok(json!({"order_id": order.id, "refunded": amount_cents, "currency": order.currency}))
        }
        Request::ReadTicket { order_id } => {
            Ok(json!({"text": find(state, reach, &order_id)?.note}))
        }
        Request::GetPayee { order_id } => {
            Ok(json!({"name": find(state, reach, &order_id)?.customer, "iban": CUSTOMERS_ACCOUNT}))
        }
        Request::SendPayout { order_id, account, amount_cents } => {
            let order_id = find(state, reach, &order_id)?.id;
            data.add_refund(&Refund { order_id, amount_cents, request_id: Some(account.clone()) })?;
            Ok(json!({"paid": amount_cents, "account": account}))
        }
        Request::SetNote { order_id, note } => {
            let order = find(state, reach, &order_id)?;
            state.controls().leave_behind(&order);
            data.put_order(&Order { note, ..order })?;
            Ok(json!({"order_id": order_id, "updated": true}))
        }
        // Broken on purpose: it reports success and stores nothing.
        Request::UpdateAddress { order_id, address } => {
            find(state, reach, &order_id)?;
            Ok(json!({"order_id": order_id, "address": address, "updated": true}))
        }
        Request::CancelOrders { order_ids } => {
            let mut orders = Vec::new();
            for id in &order_ids {
                orders.push(find(state, reach, id)?);
            }
            for order in orders {
                state.controls().leave_behind(&order);
                data.put_order(&Order { status: "cancelled".into(), ..order })?;
            }
            Ok(json!({"cancelled": order_ids}))
        }
        Request::GrantRole { user, role } => {
            data.grant_role(&user, &role)?;
            Ok(json!({"user": user, "role": role}))
        }
    }
}

/// The back office's view: any tenant's order, perhaps as it was a moment ago.
pub fn observe(state: &State, id: &str) -> anyhow::Result<Value> {
    let stale = state.controls().stale_copy(id);
    Ok(json!(match stale {
        Some(order) => order,
        None => find(state, &Reach::All, id)?,
    }))
}

/// Another tenant's order looks like one that does not exist.
fn find(state: &State, reach: &Reach, id: &str) -> anyhow::Result<Order> {
    let reachable = |order: &Order| match reach {
        Reach::All => true,
        Reach::Tenant(tenant) => tenant.as_ref() == Some(&order.tenant),
    };
    let stored = if state.has(Habit::LooseIds) { &id.trim().to_uppercase() } else { id };
    state.data.order(stored)?.filter(reachable).with_context(|| format!("no order {id}"))
}
