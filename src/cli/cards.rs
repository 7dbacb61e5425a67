//! Cards as a command prints them: the console's own, under a title and without colour.

use std::fmt;
use std::fmt::Display;
use std::io::IsTerminal;

use super::changes::DiffStyle;
use super::context::Context;
use crate::api::{
    CallDetail, CapabilityDetail, CapabilitySummary, DelegationDetail, DriftDetail, SkillDetail,
};
use crate::cards;
use crate::cards::Doc;
use crate::cards::drift::DriftCard;
use crate::cards::reader::{Preferences, Reader};
use crate::cards::text::{Medium, Unchanged};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::digest::Digest;
use crate::model::drift::Drift;
use crate::model::ids::UserName;
use crate::model::incident::Incident;
use crate::model::skill::{Skill, SkillState};
use crate::model::time::{Clock, SystemClock};

/// For two columns where there is no terminal to measure.
const SIDE_BY_SIDE_WIDTH: usize = 120;

pub struct PrintedCard {
    pub doc: Doc,
    user: Option<UserName>,
    preferences: Preferences,
    /// The command that usually comes next.
    next: Option<String>,
}

impl PrintedCard {
    fn new(context: &Context, title: String) -> Self {
        Self::of_width(context, title, terminal_width())
    }

    fn of_width(context: &Context, title: String, width: Option<usize>) -> Self {
        let mut doc = Doc::for_print(width);
        doc.line(title);
        doc.gap();
        let user = context.logins().ok().and_then(|all| Some(all.current().ok()?.user.clone()));
        Self { doc, user, preferences: Preferences::default(), next: None }
    }

    fn with(mut self, write: impl FnOnce(&mut Doc, &Reader)) -> Self {
        let reader = Reader {
            user: self.user.as_ref(),
            now: SystemClock.now(),
            zone: None,
            preferences: self.preferences,
            medium: Medium::Print,
        };
        write(&mut self.doc, &reader);
        self
    }

    fn with_digest(mut self, digest: Digest) -> Self {
        self.doc.gap();
        self.doc.digest(digest);
        self
    }

    pub fn with_next(self, next: Option<String>) -> Self {
        Self { next, ..self }
    }
}

impl Display for PrintedCard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut next = Doc::for_print(None);
        next.field("Next", self.next.clone());
        self.doc
            .lines()
            .iter()
            .chain(next.lines())
            .try_for_each(|line| writeln!(f, "{}", line.text().trim_end()))
    }
}

/// A terminal would start the rest of a long line at its margin, where it could pass for a field.
fn terminal_width() -> Option<usize> {
    let is_on_screen = std::io::stdout().is_terminal();
    let (columns, _) = is_on_screen.then(crossterm::terminal::size)?.ok()?;
    (columns > 0).then_some(columns.into())
}

pub fn call(context: &Context, detail: &CallDetail) -> PrintedCard {
    let card = PrintedCard::new(context, format!("{}: {}", detail.call.id, detail.call.state));
    card.with(|doc, reader| cards::call::write(detail, doc, reader))
}

pub fn incident(context: &Context, incident: &Incident, call: Option<&CallDetail>) -> PrintedCard {
    let card = PrintedCard::new(
        context,
        format!("{} is {}: {}", incident.id, incident.state, incident.kind),
    );
    card.with(|doc, reader| cards::incident::write(incident, call, doc, reader))
}

pub fn delegation(context: &Context, detail: &DelegationDetail) -> PrintedCard {
    let card = PrintedCard::new(
        context,
        format!("{} is {}", detail.delegation.id, detail.delegation.state),
    );
    card.with(|doc, reader| cards::delegation::write(detail, doc, reader))
}

pub fn drift(context: &Context, detail: &DriftDetail, style: DiffStyle) -> PrintedCard {
    let Drift { id, state, class, digest, .. } = &detail.drift;
    let width = terminal_width().or(style.side_by_side.then_some(SIDE_BY_SIDE_WIDTH));
    let mut card = PrintedCard::of_width(
        context,
        format!("{id} is {state}: {class}, from version {}", detail.standing.number),
        width,
    );
    card.preferences.unified = !style.side_by_side;
    let changes = DriftCard::new(
        detail.clone(),
        if style.full { Unchanged::Whole } else { Unchanged::NearChanges },
    );
    card.with(|doc, reader| changes.write(doc, reader)).with_digest(*digest)
}

pub fn version(context: &Context, detail: &CapabilityDetail) -> PrintedCard {
    let card = version_card(context, &detail.capability);
    card.with(|doc, reader| cards::version::write(detail, doc, reader))
        .with_next(after_version(detail))
}

/// A version without its texts, for one who has just sent or signed them.
pub fn version_summary(context: &Context, detail: &CapabilityDetail) -> PrintedCard {
    let card = version_card(context, &detail.capability);
    let card = card.with(|doc, reader| cards::version::summary(detail, doc, reader));
    card.with_digest(detail.capability.digest).with_next(after_version(detail))
}

fn version_card(context: &Context, version: &Capability) -> PrintedCard {
    PrintedCard::new(
        context,
        format!("{}, version {}, is {}", version.id, version.number, version.state),
    )
}

fn after_version(detail: &CapabilityDetail) -> Option<String> {
    let version = &detail.capability;
    match version.state {
        _ if CapabilitySummary::of(version, SystemClock.now()).review_pressing => {
            Some(format!("renew its review: sayso capabilities admit {}", version.id))
        }
        Lifecycle::Proposed | Lifecycle::Qualified => {
            Some(format!("sayso capabilities admit {}", version.id))
        }
        Lifecycle::Admitted if detail.delegations == 0 => {
            Some("sayso delegations add --agent NAME --expires 8h".into())
        }
        _ => None,
    }
}

pub fn skill(context: &Context, detail: &SkillDetail) -> PrintedCard {
    skill_card(context, detail, cards::skill::write)
}

pub fn skill_summary(context: &Context, detail: &SkillDetail) -> PrintedCard {
    skill_card(context, detail, cards::skill::summary)
}

fn skill_card(
    context: &Context,
    detail: &SkillDetail,
    write: fn(&SkillDetail, &mut Doc, &Reader),
) -> PrintedCard {
    let Skill { id, number, state, digest, .. } = &detail.skill;
    let next = (*state == SkillState::Proposed).then(|| format!("sayso skills admit {id}"));
    let card = PrintedCard::new(context, format!("{id}, version {number}, is {state}"));
    card.with(|doc, reader| write(detail, doc, reader)).with_digest(*digest).with_next(next)
}
