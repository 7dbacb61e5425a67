//! How what a provider serves differs from what a version pinned.

use crate::model::capability::{Capability, Pin};
use crate::model::contract::ObserverPins;
use crate::model::drift::{ChangeClass, DriftCause, IdentityChange};
use crate::model::review::Change;
use crate::model::text::Text;
use crate::policy::schema::flaw_in;
use crate::review::Changes;

pub struct Departure {
    pub cause: DriftCause,
    pub class: ChangeClass,
    pub summary: Text,
    pub identity: Option<IdentityChange>,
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
        let own = definition(DriftCause::Definition, &changes.tool, seen);
        let sides: Vec<_> = of_observers.chain([own]).flatten().collect();
        let cause = sides.iter().map(|side| side.cause).max();
        let of_tools =
            sides.into_iter().max_by_key(|side| side.class).zip(cause).map(|(side, cause)| {
                Self { cause, ..side }.and_more(changes.count() - changes.identity.len())
            });
        let Some(of_provider) = Self::gravest(DriftCause::Identity, &changes.identity) else {
            return of_tools;
        };
        let Self { cause, class, summary, .. } = of_provider.and_more(changes.identity.len());
        let besides = of_tools.as_ref().map(|it| it.class);
        let identity = Some(IdentityChange { summary: summary.clone(), besides });
        let summary = of_tools.map_or(summary, |it| it.summary);
        Some(Self { cause, class: class.max(besides.unwrap_or(class)), summary, identity })
    }

    fn and_more(self, changes: usize) -> Self {
        match changes.saturating_sub(1) {
            0 => self,
            more => {
                Self { summary: format!("{} (and {more} more)", self.summary.raw()).into(), ..self }
            }
        }
    }

    /// The gravest of a diff's changes comes first.
    fn gravest(cause: DriftCause, changes: &[Change]) -> Option<Self> {
        let first = changes.first()?;
        Some(Self {
            cause,
            class: first.class,
            summary: Text::clipped(first.summary.raw(), 300),
            identity: None,
        })
    }
}
