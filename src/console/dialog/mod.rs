//! The one way to a decision: a dialog that holds what it was opened on, and cannot be rushed.
//!
//! Confirming takes a chord, after the dialog has been on screen for a moment. Where it gives
//! authority away, the keyboard must also have been still, the chord must come alone, and the
//! essential lines must have been shown. So no held key, type-ahead or paste gets through.

pub mod form;

use std::sync::Arc;
use std::time::Duration;

use self::form::{Field, Form};
use super::context::Context;
use crate::cards::text::counted;
use crate::cards::{Doc, Line, Tone};
use crate::console::keys::Action;
use crate::console::request::{Act, Preview};
use crate::model::digest::Digest;
use crate::model::source::Source;
use crate::model::time::Timestamp;

pub const ARMING: Duration = Duration::from_millis(300);
/// After another dialog, whose chord may still be held: longer than a key takes to start repeating.
pub const REARMING: Duration = Duration::from_millis(1000);
/// Keys closer together than this were not pressed one by one.
pub const BURST: Duration = Duration::from_millis(25);

pub type Body = Arc<dyn Fn(&mut Doc, &Context) + Send + Sync>;
type Build = Box<dyn Fn(&Form, Timestamp) -> Result<Step, String> + Send + Sync>;

/// What an action leads to.
pub enum Step {
    Ask(Box<Dialog>),
    /// The registry has something to work out before the question can be put.
    Preview(Vec<Preview>),
    Edit(Source),
    Send(Vec<Act>),
}

impl From<Act> for Step {
    fn from(act: Act) -> Self {
        Self::Send(vec![act])
    }
}

impl From<Dialog> for Step {
    fn from(dialog: Dialog) -> Self {
        Self::Ask(Box::new(dialog))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Not on screen yet, or not whole.
    Unseen,
    Arming {
        since: Duration,
    },
    Armed,
    /// The chord was pressed, and counts unless another key is right behind it.
    Confirming {
        since: Duration,
    },
    /// For the preview that was asked for at that moment.
    Waiting {
        since: Duration,
    },
    Sending,
}

/// What a dialog was opened on.
#[derive(Clone)]
pub enum OpenedOn {
    Nothing,
    Card { action: Action, id: String, digest: Option<Digest> },
    Marks(Vec<String>),
}

pub struct Dialog {
    pub verb: &'static str,
    pub noun: &'static str,
    /// How many items it decides.
    pub count: usize,
    /// The id and digest that the decision will name.
    pub names: String,
    /// Whether it gives authority away.
    pub grants: bool,
    /// Whether it is a form that leads to another dialog, and changes nothing itself.
    pub leads_on: bool,
    /// Its question, where verb and noun do not make one.
    pub asks: Option<String>,
    named_field: Option<&'static str>,
    /// What the editor key opens.
    pub draft: Option<Source>,
    pub body: Body,
    pub form: Form,
    pub phase: Phase,
    pub complaint: Option<String>,
    /// Why it can no longer be confirmed.
    pub void: Option<String>,
    pub scroll: usize,
    /// How many essential lines are still below the fold.
    pub unread: usize,
    /// Whether its text is longer than the room for it.
    pub overflows: bool,
    /// The width that it was drawn at, and how many lines have been shown.
    shown: (usize, usize),
    last_key: Duration,
    arming: Duration,
    build: Build,
    /// The form that it came from, with what was typed there.
    before: Option<Box<Self>>,
    pub opened_on: OpenedOn,
}

impl Dialog {
    pub fn new(
        verb: &'static str,
        noun: &'static str,
        body: impl Fn(&mut Doc, &Context) + Send + Sync + 'static,
    ) -> Self {
        Self {
            verb,
            noun,
            count: 1,
            names: String::new(),
            grants: false,
            leads_on: false,
            asks: None,
            named_field: None,
            draft: None,
            arming: ARMING,
            before: None,
            body: Arc::new(body),
            form: Form::default(),
            phase: Phase::Unseen,
            complaint: None,
            void: None,
            scroll: 0,
            unread: 0,
            overflows: false,
            shown: (0, 0),
            last_key: Duration::ZERO,
            build: Box::new(|_, _| Ok(Step::Send(Vec::new()))),
            opened_on: OpenedOn::Nothing,
        }
    }

    /// Holds the screen and the keys until a preview has come.
    pub fn placeholder() -> Self {
        Self::new("Preview", "", |doc, _| doc.line(Tone::Muted.of("Finding what this touches…")))
    }

    /// Says why there is nothing to confirm, and takes the keys until it is dismissed.
    pub fn refused(why: String) -> Self {
        let body = |doc: &mut Doc, _: &Context| doc.line(Tone::Muted.of("Nothing was changed."));
        Self { void: Some(why), ..Self::new("Not possible", "", body) }
    }

    /// Puts the answer that is chosen in this field into its question.
    pub fn naming(self, field: &'static str) -> Self {
        Self { named_field: Some(field), ..self }
    }

    pub fn leading_to(self, question: &str) -> Self {
        Self { leads_on: true, asks: Some(question.into()), ..self }
    }

    /// Takes over from the dialog that was on screen.
    pub fn follow(&mut self, mut before: Box<Self>) {
        if before.leads_on {
            before.phase = Phase::Unseen;
            self.arming = if self.grants { REARMING } else { ARMING };
            self.before = Some(before);
        }
    }

    pub fn back(&mut self) -> Option<Box<Self>> {
        self.before.take().filter(|_| self.phase != Phase::Sending)
    }

    /// Whether the next move is the registry's.
    pub fn is_pending(&self) -> bool {
        matches!(self.phase, Phase::Waiting { .. } | Phase::Sending)
    }

    pub fn granting(self) -> Self {
        Self { grants: true, ..self }
    }

    pub fn fields(self, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { form: Form::new(fields.into_iter().collect()), ..self }
    }

    pub fn building<S: Into<Step>>(
        self,
        build: impl Fn(&Form, Timestamp) -> Result<S, String> + Send + Sync + 'static,
    ) -> Self {
        Self { build: Box::new(move |form, now| build(form, now).map(Into::into)), ..self }
    }

    pub fn then<S: Into<Step>>(
        self,
        build: impl Fn(&Form, Timestamp) -> Result<S, String> + Send + Sync + 'static,
    ) -> Step {
        self.building(build).into()
    }

    /// One dialog for many. It shows each of them, and keeps the fields that they share.
    pub fn batch(mut all: Vec<Self>) -> Option<Self> {
        let first = all.first_mut()?;
        let (verb, noun, grants) = (first.verb, first.noun, first.grants);
        let fields = std::mem::take(&mut first.form.fields).into_iter().filter(|it| it.shared);
        let count = all.len();
        let (parts, builds): (Vec<_>, Vec<_>) =
            all.into_iter().map(|it| ((it.names, it.body), it.build)).unzip();
        let body = move |doc: &mut Doc, context: &Context| {
            for (names, body) in &parts {
                let mut whole = Doc::new(doc.width());
                body(&mut whole, context);
                let id = Tone::Muted.of(names.split(' ').next().unwrap_or_default());
                doc.hanging(
                    Tone::Warning.of("* "),
                    Line::from(whole.lines().first().cloned()) + "  " + id,
                );
            }
            for (at, (names, body)) in parts.iter().enumerate() {
                doc.heading(&format!("{} of {count}", at + 1), names.as_str());
                body(doc, context);
            }
            doc.must_be_read();
        };
        let build = move |form: &Form, now| {
            let mut acts = Vec::new();
            for build in &builds {
                match build(form, now)? {
                    Step::Send(more) => acts.extend(more),
                    _ => return Err("This cannot be done to a batch.".to_owned()),
                }
            }
            Ok(Step::Send(acts))
        };
        let dialog = Self::new(verb, noun, body).fields(fields);
        Some(Self { count, grants, build: Box::new(build), ..dialog })
    }

    pub fn question(&self) -> String {
        let chosen = self.named_field.map(|field| self.form.value(field));
        match (&self.asks, self.count) {
            _ if let Some(chosen) = chosen.filter(|it| !it.is_empty()) => {
                format!("{} as \"{chosen}\"?", self.verb)
            }
            (Some(question), _) => question.clone(),
            (None, 1) => format!("{} this {}?", self.verb, self.noun),
            (None, count) => format!("{} these {}?", self.verb, counted(count, self.noun)),
        }
    }

    /// Notes what a frame showed: `None` if the window has no room for the dialog.
    pub fn drawn(&mut self, shown: Option<(&Doc, usize)>, now: Duration) {
        let Some((doc, bottom)) = shown else {
            if !self.is_pending() {
                self.phase = Phase::Unseen;
            }
            return;
        };
        self.overflows = self.scroll > 0 || bottom < doc.height();
        let was_read = self.shown.1 > 0 && self.unread == 0;
        let before = match self.shown {
            (width, lines) if width == doc.width() => lines,
            _ if was_read => doc.essential(),
            _ => 0,
        };
        self.shown = (doc.width(), before.max(bottom));
        self.unread = doc.essential().saturating_sub(self.shown.1);
        if self.phase == Phase::Unseen {
            self.phase = Phase::Arming { since: now };
        }
    }

    pub fn next_tick(&self) -> Option<Duration> {
        match self.phase {
            Phase::Arming { since } => Some(since + self.arming),
            Phase::Confirming { since } => Some(since + BURST),
            _ => None,
        }
    }

    /// Whether it is time to act. Only a tick arms, and a tick comes only when no input waits.
    pub fn tick(&mut self, now: Duration) -> bool {
        if self.next_tick().is_none_or(|due| now < due) {
            return false;
        }
        matches!(std::mem::replace(&mut self.phase, Phase::Armed), Phase::Confirming { .. })
    }

    /// Notes a key or a paste, and whether it asks to confirm.
    pub fn touched(&mut self, confirms: bool, now: Duration) {
        let crowded = now < std::mem::replace(&mut self.last_key, now) + BURST;
        let rushed = "That came in a burst of keys, so nothing was signed.";
        self.complaint = None;
        match self.phase {
            Phase::Arming { .. } if self.grants => self.phase = Phase::Arming { since: now },
            Phase::Confirming { .. } if self.grants => {
                (self.phase, self.complaint) = (Phase::Armed, Some(rushed.into()));
            }
            Phase::Armed if confirms && self.grants && crowded => {
                self.complaint = Some(rushed.into());
            }
            Phase::Armed if confirms && self.grants && self.unread > 0 => {
                let unread = counted(self.unread, "line");
                self.complaint = Some(format!("Scroll down first: you have not seen {unread}."));
            }
            Phase::Armed if confirms => self.phase = Phase::Confirming { since: now },
            _ => {}
        }
        if confirms && matches!(self.phase, Phase::Unseen | Phase::Arming { .. }) {
            self.complaint = Some("Too soon to have been read, so nothing was sent.".into());
        }
    }

    pub fn build(&self, now: Timestamp) -> Result<Step, String> {
        (self.build)(&self.form, now)
    }
}
