//! How what a provider serves differs from what a version pinned.

use crate::model::capability::{Capability, Pin};
use crate::model::drift::{ChangeClass, DriftCause};
use crate::model::review::Change;
use crate::model::text::Text;
use crate::policy::schema::flaw_in;
use crate::review::Changes;

pub struct Departure {
    pub cause: DriftCause,
    pub class: ChangeClass,
    pub summary: Text,
}

impl Departure {
    /// `None` if what is seen is what was pinned.
    pub fn of(version: &Capability, seen: &Pin, seen_observer: Option<&Pin>) -> Option<Self> {
        let Changes { identity, tool, observer } = Changes::between(version, seen, seen_observer);
        let definition = |cause, changes: &[Change], seen: &Pin| {
            let mut side = Self::gravest(cause, changes)?;
            if seen.definition.is_null() {
                side.cause = DriftCause::Missing;
            } else if let Some(flaw) = flaw_in(&seen.definition) {
                side.class = side.class.max(ChangeClass::Reshapes);
                side.summary = format!("the tool is invalid: {}", flaw.raw()).into();
            }
            if cause == DriftCause::Observer {
                side.summary = format!("observer: {}", side.summary.raw()).into();
            }
            Some(side)
        };
        let sides = [
            seen_observer.and_then(|seen| definition(DriftCause::Observer, &observer, seen)),
            definition(DriftCause::Definition, &tool, seen),
            Self::gravest(DriftCause::Identity, &identity),
        ];
        let cause = sides.iter().flatten().map(|side| side.cause).max()?;
        let gravest = sides.into_iter().flatten().max_by_key(|side| side.class)?;
        let summary = match identity.len() + tool.len() + observer.len() - 1 {
            0 => gravest.summary,
            more => format!("{} (and {more} more)", gravest.summary.raw()).into(),
        };
        Some(Self { cause, class: gravest.class, summary })
    }

    /// The gravest of a diff's changes comes first.
    fn gravest(cause: DriftCause, changes: &[Change]) -> Option<Self> {
        let first = changes.first()?;
        Some(Self { cause, class: first.class, summary: Text::clipped(first.summary.raw(), 300) })
    }
}
