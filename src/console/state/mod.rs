//! All that the console knows, and how a message changes it. Nothing here does I/O or reads a clock.

mod acts;
mod commands;
mod input;
mod measures;
pub mod pane;
mod queries;
mod remote;
mod steps;
mod sync;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::Event;

pub use self::measures::{Measures, Spot};
use self::pane::Pane;
pub use self::queries::{Fetched, Query, Reply, Viewer};
use self::remote::Remote;
pub use self::sync::Connection;
use super::context::Context;
use super::dialog::Dialog;
use super::keys::Action;
use super::request::{Act, Subject};
use super::screens::{Card, List, Target};
use super::settings::Settings;
use crate::api::{Overview, Pulse};
use crate::cards::reader::{Preferences, Reader};
use crate::cards::text::{Medium, sentence};
use crate::cards::{Line, Tone};
use crate::client::{Error, Result};
use crate::model::source::Source;
use crate::model::text::Text;
use crate::model::time::Timestamp;

pub enum Message {
    Input(Event),
    /// Time has passed, and no input is waiting.
    Tick,
    Pulse(Pulse),
    Disconnected(Error),
    /// What is wrong with the ledger's history, if anything is.
    Witnessed(Option<String>),
    Answered(Box<Fetched>),
    /// One result for each act that was sent, up to the first that failed.
    Acted(Vec<Result<Reply>>),
    /// The terminal is ours again.
    Resumed,
    /// The editor has ended, and the terminal is ours again.
    Edited(std::result::Result<Source, String>),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Drop everything under way, and follow this login's events.
    Connect(usize),
    /// Drop the reads under way. None of them will be answered.
    AbandonReads,
    Read(Query),
    Send(Vec<Act>),
    Edit(Source),
    Copy(String),
    Bell,
    Repaint,
    Background,
    Quit,
}

/// What takes the keys instead of the list.
pub enum Overlay {
    Dialog(Box<Dialog>),
    Help { scroll: usize },
    Filter(tui_input::Input),
    Command(tui_input::Input),
}

pub struct State {
    pub settings: Settings,
    pub logins: Vec<String>,
    pub login: usize,
    pub list: List,
    pub preferences: Preferences,
    pub overlay: Option<Overlay>,
    /// Stays until the next key.
    pub notice: Option<Line>,
    /// How far the card is scrolled.
    pub scroll: usize,
    pub measures: Measures,
    pub session: Session,
    /// Contracts that were edited and not yet proposed, by file name.
    drafts: BTreeMap<Text, Source>,
    /// The time since the console started.
    uptime: Duration,
    effects: Vec<Effect>,
}

/// What belongs to one login, and goes with it.
#[derive(Default)]
pub struct Session {
    pub connection: Connection,
    pub alarm: Option<String>,
    /// The cards opened on the whole screen, the last on top.
    pub trail: Vec<Target>,
    panes: BTreeMap<List, Pane>,
    overview: Remote<(), Overview>,
    /// When the overview, and so the server's time, was read.
    overview_at: Duration,
    card: Remote<Subject, Arc<dyn Card>>,
    freshness: sync::Freshness,
    /// A key that was pressed while the card that it is for was on its way.
    early: Option<Vec<Action>>,
    /// The action whose batch is being read.
    gathering: Option<Action>,
    outbox: acts::Outbox,
    is_verifying: bool,
}

impl State {
    pub fn new(settings: Settings, logins: Vec<String>) -> Self {
        Self {
            settings,
            logins,
            login: 0,
            list: List::Approvals,
            preferences: Preferences::default(),
            overlay: None,
            notice: None,
            scroll: 0,
            measures: Measures::default(),
            session: Session::default(),
            drafts: BTreeMap::new(),
            uptime: Duration::ZERO,
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, message: Message, uptime: Duration) -> Vec<Effect> {
        self.uptime = uptime;
        let before = self.place();
        match message {
            Message::Input(event) => self.input(event),
            Message::Tick => self.tick(),
            Message::Pulse(pulse) => self.pulse(pulse),
            Message::Disconnected(error) => self.disconnected(&error),
            Message::Witnessed(alarm) => self.witnessed(alarm),
            Message::Answered(answer) => self.answered(*answer),
            Message::Acted(results) => self.acted(results),
            Message::Resumed => self.start_afresh(),
            Message::Edited(saved) => self.edited(saved),
        }
        self.read_what_is_due();
        self.replay_early_key();
        self.recheck_dialog();
        if self.place() != before {
            self.scroll = 0;
            // The TOML hides the receipt and the gaps, which the next item must show.
            self.preferences.raw = false;
        }
        std::mem::take(&mut self.effects)
    }

    fn place(&self) -> (usize, Option<String>) {
        (self.session.trail.len(), self.target().map(|target| target.id()))
    }

    /// When the next [`Message::Tick`] is due. Countdowns move on the second.
    pub fn next_tick(&self) -> Duration {
        let second = Duration::from_secs(self.uptime.as_secs() + 1);
        let dialog = self.dialog().and_then(Dialog::next_tick);
        [dialog, self.session.freshness.next_tick()].into_iter().flatten().fold(second, Ord::min)
    }

    pub fn uptime(&self) -> Duration {
        self.uptime
    }

    pub fn overview(&self) -> Option<&Overview> {
        self.session.overview.latest()
    }

    /// The server's time, which decides every expiry whatever this machine's clock says.
    pub fn now(&self) -> Timestamp {
        self.time_at(self.uptime)
    }

    fn time_at(&self, uptime: Duration) -> Timestamp {
        let since = uptime.saturating_sub(self.session.overview_at).as_millis();
        let then = self.overview().map_or(0, |overview| overview.now.millis());
        Timestamp::from_millis(then.saturating_add(since.try_into().unwrap_or(0)))
    }

    pub fn context(&self) -> Option<Context<'_>> {
        let me = &self.overview()?.me;
        let reader = Reader {
            user: Some(&me.id),
            now: self.time_at(Duration::from_secs(self.uptime.as_secs())),
            zone: self.settings.zone,
            preferences: self.preferences,
            medium: Medium::Screen,
        };
        Some(Context { reader, me, keys: &self.settings.keys })
    }

    pub fn pane(&self) -> Option<&Pane> {
        self.session.panes.get(&self.list)
    }

    pub fn pane_mut(&mut self) -> &mut Pane {
        self.session.panes.entry(self.list).or_insert_with(|| Pane::of(self.list))
    }

    /// What the card is to show.
    pub fn target(&self) -> Option<Target> {
        let selected = self.pane().and_then(Pane::selected).map(|row| row.clone().target());
        match (self.session.trail.last(), selected) {
            // The list has the newer copy of an item that was opened from it.
            (Some(Target::Local(open)), Some(Target::Local(row))) if open.id() == row.id() => {
                Some(Target::Local(row))
            }
            (open, selected) => open.cloned().or(selected),
        }
    }

    /// The card of the target, and never that of an item selected before.
    pub fn card(&self) -> Option<Arc<dyn Card>> {
        match self.target()? {
            Target::Remote(subject) => self.session.card.get(&subject).cloned(),
            Target::Local(card) => Some(card),
        }
    }

    /// Whether a part of the screen is empty only because its answer is on the way.
    pub fn is_reading(&self) -> bool {
        let card = self.target().is_some() && self.card().is_none() && self.card_error().is_none();
        let list = self.pane().is_some_and(|pane| !pane.is_loaded() && pane.error().is_none());
        self.staleness().is_none() && (card || list)
    }

    pub fn card_error(&self) -> Option<&Error> {
        match self.target()? {
            Target::Remote(subject) => self.session.card.error(&subject),
            Target::Local(_) => None,
        }
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        match &self.overlay {
            Some(Overlay::Dialog(dialog)) => Some(dialog),
            _ => None,
        }
    }

    pub fn dialog_mut(&mut self) -> Option<&mut Dialog> {
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => Some(dialog),
            _ => None,
        }
    }

    /// The terminal's title, which shows from another window that something waits.
    pub fn title(&self) -> String {
        match self.overview().map_or(0, |overview| overview.counts.approvals) {
            0 => "Sayso".into(),
            waiting => format!("({waiting}) Sayso"),
        }
    }

    fn say(&mut self, tone: Tone, message: impl ToString) {
        let mark = match tone {
            Tone::Good => "✓ ",
            Tone::Danger => "✗ ",
            Tone::Warning => "! ",
            _ => "",
        };
        self.notice = Some(tone.of(format!("{mark}{}", sentence(message))));
    }
}
