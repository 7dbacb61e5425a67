//! Accepting and rejecting drift, one item at a time or all up to a class.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::admissions::{carries_over, carry_over_field};
use super::waiver;
use crate::api::{DriftBatch, DriftSelection};
use crate::cards::drift::DriftCard;
use crate::cards::text::counted;
use crate::cards::{Line, Tone, drift};
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::request::{Act, Preview};
use crate::model::drift::{ChangeClass, Drift};
use crate::model::ids::ProviderName;
use crate::model::review::Finding;

pub(super) fn accept(card: Arc<DriftCard>) -> Step {
    let (id, digest) = (card.detail.drift.id.clone(), card.detail.drift.digest);
    let is_flagged = card.detail.findings.iter().any(Finding::is_high);
    let fields = [carry_over_field()].into_iter().chain(is_flagged.then(waiver::field));
    let dialog = Dialog::new("Accept", "change", move |doc, context| card.write(doc, context));
    dialog.granting().fields(fields).then(move |form, _| {
        let waive = waiver::read(form, is_flagged, id.as_str())?;
        Ok(Act::Accept { id: id.clone(), digest, carry_over: carries_over(form), waive })
    })
}

pub(super) fn reject(card: Arc<DriftCard>) -> Step {
    let (id, digest) = (card.detail.drift.id.clone(), card.detail.drift.digest);
    Dialog::new("Reject", "change", move |doc, context| card.write(doc, context))
        .fields([Field::reason("for the record")])
        .then(move |form, _| Ok(Act::Reject(id.clone(), digest, form.reason()?)))
}

pub(super) fn ask_batch(provider: &ProviderName) -> Step {
    let classes: Vec<_> = ChangeClass::ALL.iter().map(|it| it.as_str()).collect();
    let fields = [
        Field::choice("Up to", &classes),
        Field::text("Provider", provider, "every provider, if left empty"),
    ];
    let dialog = Dialog::new("Accept", "change", |doc, _| {
        doc.line("Accept, with one signature, every open change that is no graver than a class.");
    });
    dialog.leading_to("See which those are?").fields(fields).then(|form, _| {
        let (provider, up_to) = (form.optional("Provider")?, form.required("Up to")?);
        Ok(Step::Preview(vec![Preview::Drift(DriftSelection { provider, up_to })]))
    })
}

pub fn accept_batch(selection: DriftSelection, batch: DriftBatch) -> Dialog {
    let (digest, count) = (batch.digest, batch.items.len());
    let ids: Vec<_> = batch.items.iter().map(|it| it.id.clone()).collect();
    let mut dialog = Dialog::new("Accept", "change", move |doc, _| {
        let notes: BTreeSet<_> = batch.items.iter().filter_map(Drift::identity_note).collect();
        notes.iter().for_each(|note| doc.hanging(Tone::Danger.of("! "), note));
        doc.gap();
        let mut items: Vec<_> = batch.items.iter().collect();
        items.sort_by_key(|it| Reverse(it.own_change().0));
        for item in items {
            let said = Tone::Strong.of(&item.capability) + "  " + &item.own_change().1;
            doc.hanging(drift::own_status(item).fitted(13), said);
        }
        doc.gap();
        doc.line(format!("Covered by {}.", counted(batch.delegations, "delegation")));
        doc.must_be_read();
        if !batch.left_out.is_empty() {
            doc.heading("Left out", "");
        }
        for it in &batch.left_out {
            doc.hanging(
                Line::from(it.drift.capability.as_str()) + "  ",
                Tone::Muted.of(it.why.raw()),
            );
        }
    });
    dialog.names = format!("up to {} · digest {}", selection.up_to, digest.short());
    dialog.count = count;
    dialog.void = (count == 0).then(|| "No open change is that mild.".into());
    dialog.granting().fields([carry_over_field()]).building(move |form, _| {
        let (selection, ids) = (selection.clone(), ids.clone());
        Ok(Act::AcceptMany { selection, digest, carry_over: carries_over(form), ids })
    })
}
