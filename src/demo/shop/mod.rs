//! A sample shop on loopback, with its own database. It is two providers: `shop`, which agents
//! call, and `orders`, a back-office read path for contracts to observe through.

mod controls;
mod data;
mod guard;
mod serve;
#[cfg(test)]
mod tests;
mod tools;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;
pub use controls::{Fault, Habit, Received};
pub use data::{Data, Order, Snapshot};
use jsonwebtoken::jwk::JwkSet;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};
pub use tools::{CUSTOMERS_ACCOUNT, STRANGERS_ACCOUNT};
use url::Url;

use self::controls::Controls;
use self::guard::Guard;
use crate::model::time::Clock;
use crate::net::http_client;

const DATABASE_FILE: &str = "shop.db";

/// One of the shop's two providers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    /// Every tool. When guarded, a call reaches only the orders of its token's tenant.
    Shop,
    /// Reads alone, of any tenant's orders.
    Orders,
}

impl Door {
    fn path(self) -> &'static str {
        match self {
            Self::Shop => "/mcp",
            Self::Orders => "/orders/mcp",
        }
    }
}

/// A running shop. It stops when dropped.
pub struct Shop {
    state: Arc<State>,
    _serving: DropGuard,
    /// Not in `state`, which open connections may hold until the process ends.
    folder: TempDir,
}

struct State {
    address: SocketAddr,
    habits: Vec<Habit>,
    data: Data,
    /// Held from a tool's first read to its last write.
    working: tokio::sync::Mutex<()>,
    controls: Mutex<Controls>,
}

impl State {
    fn controls(&self) -> MutexGuard<'_, Controls> {
        self.controls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has(&self, habit: Habit) -> bool {
        self.habits.contains(&habit)
    }

    fn url(&self, door: Door) -> String {
        format!("http://{}{}", self.address, door.path())
    }
}

impl Shop {
    /// Starts unguarded: it does whatever anybody asks, until [`Self::guard`].
    pub async fn start() -> anyhow::Result<Self> {
        Self::start_with(&[]).await
    }

    pub async fn start_with(habits: &[Habit]) -> anyhow::Result<Self> {
        Self::open(0, habits).await
    }

    /// Like [`Self::start`], on a given port of loopback.
    pub async fn start_on(port: u16) -> anyhow::Result<Self> {
        Self::open(port, &[]).await
    }

    async fn open(port: u16, habits: &[Habit]) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("sayso-shop-").tempdir()?;
        let data = Data::create(&folder.path().join(DATABASE_FILE))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.with_context(|| format!("the shop cannot listen on port {port}"))?;
        let state = Arc::new(State {
            address: listener.local_addr()?,
            habits: habits.to_vec(),
            data,
            working: tokio::sync::Mutex::default(),
            controls: Mutex::new(Controls::new(habits)),
        });
        let stop = CancellationToken::new();
        let server = axum::serve(listener, serve::router(&state));
        tokio::spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        Ok(Self { state, _serving: stop.drop_guard(), folder })
    }

    /// From now on every call needs a per-call token of the Sayso server at `server`.
    pub async fn guard(&self, server: &Url, clock: Arc<dyn Clock>) -> anyhow::Result<()> {
        let url = server.join(".well-known/jwks.json")?;
        let request = http_client(&url)?.get(url).timeout(Duration::from_secs(60));
        let keys = request.send().await?.error_for_status()?.json().await;
        self.trust(keys.context("cannot read the server's keys")?, clock);
        Ok(())
    }

    /// Like [`Self::guard`], with the keys at hand.
    pub fn trust(&self, keys: JwkSet, clock: Arc<dyn Clock>) {
        self.state.controls().guard = Some(Guard::new(keys, clock));
    }

    /// An MCP endpoint, which is also the audience of its tokens.
    pub fn url(&self, door: Door) -> String {
        self.state.url(door)
    }

    /// The `url` of an observer that uses a plain GET, with the credential of `orders`.
    pub fn order_url(&self) -> String {
        format!("http://{}/v1/orders/{{id}}", self.state.address)
    }

    /// The two providers' tables, for `sayso.toml`.
    pub fn providers_toml(&self) -> String {
        let table = |name: &str, door| {
            let url = self.url(door);
            format!("[providers.{name}]\nurl = \"{url}\"\ncredential = \"per-call\"\n\n")
        };
        table("orders", Door::Orders) + &table("shop", Door::Shop)
    }

    /// Its SQLite file, for a contract that takes the database as its witness.
    pub fn database(&self) -> PathBuf {
        self.folder.path().join(DATABASE_FILE)
    }

    pub fn data(&self) -> &Data {
        &self.state.data
    }

    /// Every call that arrived, refused or not, oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.state.controls().received.clone()
    }

    /// How many calls of `tool` arrived at [`Door::Shop`].
    pub fn count(&self, tool: &str) -> usize {
        let controls = self.state.controls();
        controls.received.iter().filter(|call| call.door == Door::Shop && call.tool == tool).count()
    }

    /// Changes a tool's definition, without telling anybody.
    pub fn edit_tool(&self, door: Door, name: &str, edit: impl FnMut(&mut Value)) {
        let mut controls = self.state.controls();
        controls.front(door).tools.iter_mut().filter(|tool| tool["name"] == name).for_each(edit);
    }

    /// Changes the name that a server reports.
    pub fn rename(&self, door: Door, name: &str) {
        self.state.controls().front(door).name = name.to_owned();
    }

    /// Makes the next write go wrong. Faults queue up, one a write.
    pub fn fault(&self, fault: Fault) {
        self.state.controls().faults.push_back(fault);
    }

    /// Does the writes that [`Fault::Late`] put off.
    pub async fn finish_late(&self) -> anyhow::Result<()> {
        let late = std::mem::take(&mut self.state.controls().late);
        for write in late {
            tools::run(&self.state, &write.reach, &write.tool, &write.arguments).await?;
        }
        Ok(())
    }

    /// Lets go of the calls that hang now.
    pub fn release(&self) {
        std::mem::take(&mut self.state.controls().release).cancel();
    }

    /// Forgets the faults that are still to come, and lets go of the calls that hang.
    pub fn mend(&self) {
        self.state.controls().faults.clear();
        self.release();
    }

    /// After each write, the read path shows the order as it was for so many reads. Any lag that
    /// is under way ends.
    pub fn lag_reads(&self, reads: u32) {
        let mut controls = self.state.controls();
        controls.lag = reads;
        controls.stale.clear();
    }

    /// Makes the read path answer 503, or brings it back.
    pub fn set_reads_down(&self, down: bool) {
        self.state.controls().reads_down = down;
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.release();
    }
}
