//! What verifying the ledger found.

use serde_json::Value;

use super::Card;
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::ledger::Verification;
use crate::model::json::to_value;

impl Card for Verification {
    fn id(&self) -> String {
        "the ledger".into()
    }

    fn status(&self, _: &Context) -> Line {
        if self.ok { Tone::Good.of("✓ verified") } else { Tone::Danger.of("✗ broken") }
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.line(if self.ok { Tone::Good } else { Tone::Danger }.of(self.to_string()));
        doc.gap();
        doc.field(
            "Signed",
            self.signed_at.map(|at| format!("by the registry {}", context.when(at))),
        );
        doc.field("Signatures", format!("{} by people", self.signatures));
        doc.field(
            "Calls sent",
            format!("{}, of which people approved {}", self.dispatches, self.approved),
        );
        doc.gap();
        doc.line(
            Tone::Muted
                .of("This machine checked each record against the key that this login has pinned."),
        );
    }

    fn json(&self) -> Value {
        to_value(self)
    }
}
