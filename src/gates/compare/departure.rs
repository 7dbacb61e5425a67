//! How what a provider serves differs from what a version pinned.

use crate::model::capability::{Capability, Pin};
use crate::model::contract::ObserverPins;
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
    pub fn of(version: &Capability, seen: &Pin, observers: &ObserverPins<Pin>) -> Option<Self> {
        let changes = Changes::between(version, seen, observers);
        let definition = |cause, changes: &[Change], seen: &Pin| {
            let mut side = Self::gravest(cause, changes)?;
            if seen.definition.is_null() {
                side.cause = DriftCause::Missing;
            } else if let Some(flaw) = flaw_in(&seen.definition) {
                side.class = side.class.max(ChangeClass::Reshapes);
                side.summary = format!("the tool is invalid: {}", flaw.raw()).into();
            }
            Some(side)
        };
        let of_observers = observers.iter().map(|(slot, seen)| {
            let side = definition(DriftCause::Observer, changes.of_observer(slot), seen)?;
            Some(Self { summary: format!("{slot}: {}", side.summary.raw()).into(), ..side })
        });
        let own = [
            definition(DriftCause::Definition, &changes.tool, seen),
            Self::gravest(DriftCause::Identity, &changes.identity),
        ];
        let sides: Vec<_> = of_observers.chain(own).flatten().collect();
        let cause = sides.iter().map(|side| side.cause).max()?;
        let gravest = sides.into_iter().max_by_key(|side| side.class)?;
        let summary = match changes.count() - 1 {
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
