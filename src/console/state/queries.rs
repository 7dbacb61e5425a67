//! What the state asks to have read, and what comes back from a read or an act.

use std::sync::Arc;
use std::time::Duration;

use super::pane::View;
use crate::api::Overview;
use crate::cards::reader::{Preferences, Reader};
use crate::cards::text::Medium;
use crate::client::Result;
use crate::console::context::Context;
use crate::console::dialog::Dialog;
use crate::console::keys::Keymap;
use crate::console::request::{Act, Preview, Subject};
use crate::console::screens::{Card, List, Row, Target};
use crate::ledger::Verification;
use crate::model::ids::UserName;
use crate::model::listing::{Listing, Page};
use crate::model::time::Timestamp;
use crate::model::user::User;
use chrono::FixedOffset;

/// A read. At most one of each kind is under way.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    Overview,
    List(List, Listing),
    /// A page of a list that is narrowed, or that is too long to be filtered or sorted on screen.
    Scan(List, Box<View>, Box<Viewer>),
    Verify,
    Card(Subject),
    /// The cards of the marked items.
    Batch(Vec<Subject>),
    /// For the dialog that began to wait at this moment.
    Preview(Duration, Vec<Preview>),
    /// Whether these acts of this person, whose replies were lost, took effect.
    LookUp(Vec<Act>, UserName),
}

#[allow(clippy::large_enum_variant, reason = "each is moved once, and none is kept")]
pub enum Fetched {
    Overview(Result<Overview>),
    List(List, Result<Page<Arc<dyn Row>>>),
    Card(Result<Arc<dyn Card>>),
    Batch(Result<Vec<Arc<dyn Card>>>),
    Preview(Duration, Result<Vec<Dialog>>),
    LookUp(Result<Vec<bool>>),
    Verified(Result<Verification>),
}

/// Whom rows are written for, where they are filtered and sorted away from the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct Viewer {
    pub me: User,
    pub now: Timestamp,
    pub zone: Option<FixedOffset>,
    pub preferences: Preferences,
    pub keys: Keymap,
}

impl Viewer {
    pub fn context(&self) -> Context<'_> {
        let Self { me, now, zone, preferences, keys } = self;
        let reader = Reader {
            user: Some(&me.id),
            now: *now,
            zone: *zone,
            preferences: *preferences,
            medium: Medium::Screen,
        };
        Context { reader, me, keys }
    }
}

/// What came of an act that the registry carried out.
#[derive(Default)]
pub struct Reply {
    /// What the person should know besides.
    pub remark: Option<String>,
    /// What to open next, unless the act was one of a batch.
    pub sequel: Option<Target>,
}
