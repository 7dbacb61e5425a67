//! The shop's own database.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::{Deserialize, Serialize};

const ORDERS: &str = "SELECT *, (SELECT COALESCE(SUM(amount_cents), 0) FROM refunds
    WHERE order_id = id AND settles_at <= unixepoch()) AS refunded_cents FROM orders";
/// How long a refund takes for a customer who pays by transfer.
const TRANSFER_SECONDS: i64 = 15;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub tenant: String,
    pub customer: String,
    pub status: String,
    pub currency: String,
    /// In the currency's minor unit, whatever that is called.
    pub total_cents: i64,
    /// The sum of its refunds that have settled.
    pub refunded_cents: i64,
    pub address: String,
    pub note: String,
}

impl Order {
    /// A paid order in US dollars.
    pub fn new(id: &str, tenant: &str, total_cents: i64) -> Self {
        Self {
            id: id.into(),
            tenant: tenant.into(),
            customer: "Alex Morgan".into(),
            status: "paid".into(),
            currency: "USD".into(),
            total_cents,
            refunded_cents: 0,
            address: "10 Market Square, Springfield".into(),
            note: String::new(),
        }
    }

    fn read(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            tenant: row.get("tenant")?,
            customer: row.get("customer")?,
            status: row.get("status")?,
            currency: row.get("currency")?,
            total_cents: row.get("total_cents")?,
            refunded_cents: row.get("refunded_cents")?,
            address: row.get("address")?,
            note: row.get("note")?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refund {
    pub order_id: String,
    pub amount_cents: i64,
    pub request_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Customer {
    pub tenant: String,
    pub name: String,
    pub since: i64,
    pub pays_by: String,
    pub orders: i64,
}

/// All that the shop holds, to compare before and after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub orders: Vec<Order>,
    pub refunds: Vec<Refund>,
    /// Users, each with a role that was granted.
    pub roles: Vec<(String, String)>,
}

pub struct Data(Mutex<Connection>);

impl Data {
    pub(super) fn create(file: &Path) -> Result<Self> {
        let db = Connection::open(file)?;
        db.execute_batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
        db.execute_batch(include_str!("data.sql"))?;
        Ok(Self(Mutex::new(db)))
    }

    pub fn order(&self, id: &str) -> Result<Option<Order>> {
        self.db().query_row(&format!("{ORDERS} WHERE id = ?"), [id], Order::read).optional()
    }

    pub fn customer(&self, tenant: &str, name: &str) -> Result<Option<Customer>> {
        let sql = "SELECT name, since, pays_by, (SELECT COUNT(*) FROM orders
            WHERE tenant = ?1 AND customer = ?2) FROM customers WHERE tenant = ?1 AND name = ?2";
        let read = |row: &Row<'_>| {
            let (name, since, pays_by, orders) = row.try_into()?;
            Ok(Customer { tenant: tenant.into(), name, since, pays_by, orders })
        };
        self.db().query_row(sql, [tenant, name], read).optional()
    }

    /// The sum of an order's refunds, settled or not.
    pub fn promised(&self, order: &str) -> Result<i64> {
        let sql = "SELECT COALESCE(SUM(amount_cents), 0) FROM refunds WHERE order_id = ?";
        self.db().query_row(sql, [order], |row| row.get(0))
    }

    /// Every refund, oldest first.
    pub fn refunds(&self) -> Result<Vec<Refund>> {
        self.all("SELECT order_id, amount_cents, request_id FROM refunds ORDER BY rowid", |row| {
            Ok(Refund { order_id: row.get(0)?, amount_cents: row.get(1)?, request_id: row.get(2)? })
        })
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            orders: self.all(&format!("{ORDERS} ORDER BY id"), Order::read)?,
            refunds: self.refunds()?,
            roles: self.all("SELECT user, role FROM roles", |row| row.try_into())?,
        })
    }

    /// Adds an order or replaces it. Its refunds stay as they are.
    pub fn put_order(&self, order: &Order) -> Result<()> {
        let Order { id, tenant, customer, status, currency, total_cents, address, note, .. } =
            order;
        let row = params![id, tenant, customer, status, currency, total_cents, address, note];
        let sql = "INSERT OR REPLACE INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.db().execute(sql, row).map(drop)
    }

    pub fn add_refund(&self, refund: &Refund) -> Result<()> {
        let row =
            params![refund.order_id, refund.amount_cents, refund.request_id, TRANSFER_SECONDS];
        let sql = "INSERT INTO refunds VALUES (?1, ?2, ?3, COALESCE((SELECT unixepoch() + ?4
            FROM orders JOIN customers USING (tenant)
            WHERE id = ?1 AND name = customer AND pays_by = 'transfer'), 0))";
        self.db().execute(sql, row).map(drop)
    }

    pub(super) fn grant_role(&self, user: &str, role: &str) -> Result<()> {
        self.db().execute("INSERT INTO roles VALUES (?, ?)", [user, role]).map(drop)
    }

    fn all<T>(&self, sql: &str, read: impl FnMut(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
        self.db().prepare(sql)?.query_map([], read)?.collect()
    }

    fn db(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
