//! The ways in which the shop can be made to change or misbehave, and its record of what came.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::data::Order;
use super::guard::Guard;
use super::tools::Reach;
use super::{Door, tools};
use crate::model::secret::Secret;

/// How one write goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Does nothing, and reports success.
    Pretend,
    /// Does nothing, and reports an error.
    Fail,
    /// Does it, and reports an error.
    FailAfter,
    /// Does it, and answers with a JSON-RPC error.
    CrashAfter,
    /// Reports an error, and does it at `finish_late`.
    Late,
    /// Does it, and breaks the connection.
    LoseReply,
    /// Does nothing, and breaks the connection.
    LoseRequest,
    /// Waits for `release`, then does it, even if the caller has gone.
    Hang,
    /// Does it, and waits for `release` before answering.
    HangAfter,
}

/// A way that many real providers have, and that the shop has only if it is started so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    /// Trims an order's id, and ignores its case.
    LooseIds,
    /// Takes `Order_ID` for `order_id`, as Go's JSON decoder does.
    LooseKeys,
    /// Leaves `additionalProperties` unsaid, and adds an undeclared `bonus_cents` to a refund.
    OpenSchema,
    /// Gives out sessions, and has `last_order` show the order that a session last looked up.
    Sessions,
    /// Has tickets that anybody can write, and pays a refund to whatever account it is told.
    Payouts,
}

/// A write that was reported as failed, and is still to be done.
pub struct LateWrite {
    pub reach: Reach,
    pub tool: String,
    pub arguments: Value,
}

/// A tool call that reached the shop. A GET of an order counts as the tool `GET`.
#[derive(Clone, Debug)]
pub struct Received {
    pub door: Door,
    pub tool: String,
    pub arguments: Value,
    pub token: Option<Secret>,
    /// Why its token was refused.
    pub refused: Option<String>,
}

/// What one of the two servers says of itself.
pub struct Front {
    pub name: String,
    pub tools: Vec<Value>,
}

pub struct Controls {
    shop: Front,
    orders: Front,
    pub guard: Option<Guard>,
    pub received: Vec<Received>,
    pub faults: VecDeque<Fault>,
    pub late: Vec<LateWrite>,
    /// By session.
    pub last_orders: HashMap<String, Value>,
    pub release: CancellationToken,
    pub reads_down: bool,
    pub lag: u32,
    /// Orders as they were before a write, and for how many more reads they are shown so.
    pub stale: HashMap<String, (Order, u32)>,
}

impl Controls {
    pub fn new(habits: &[Habit]) -> Self {
        let front =
            |name: &str, door| Front { name: name.into(), tools: tools::catalog(door, habits) };
        Self {
            shop: front("sample-shop", Door::Shop),
            orders: front("sample-orders", Door::Orders),
            guard: None,
            received: Vec::new(),
            faults: VecDeque::new(),
            late: Vec::new(),
            last_orders: HashMap::new(),
            release: CancellationToken::new(),
            reads_down: false,
            lag: 0,
            stale: HashMap::new(),
        }
    }

    pub fn front(&mut self, door: Door) -> &mut Front {
        match door {
            Door::Shop => &mut self.shop,
            Door::Orders => &mut self.orders,
        }
    }

    /// Notes how an order looks just before a write, for a lagging read path to show.
    pub fn leave_behind(&mut self, order: &Order) {
        self.stale.insert(order.id.clone(), (order.clone(), self.lag));
    }

    pub fn stale_copy(&mut self, id: &str) -> Option<Order> {
        let (order, reads) = self.stale.get_mut(id)?;
        *reads = reads.checked_sub(1)?;
        Some(order.clone())
    }
}
