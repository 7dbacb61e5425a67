//! How far an approval reaches: the fields that ask it, and the scope that they come to.

use crate::api::{CallDetail, GrantKind, GrantOffer};
use crate::cards::Tone;
use crate::cards::text::{counted, joined};
use crate::console::dialog::form::{Field, Form};
use crate::model::approval::{Bounds, Scope};
use crate::model::call::CallView;

const SCOPE: &str = "Scope";
const ONCE: &str = "this call only";
const WHOLE_TOOL: &str = "any call of this tool";
const WITH_SIBLINGS: &str = "these too";
const ALONE: &str = "this tool only";

fn label(kind: GrantKind) -> &'static str {
    match kind {
        GrantKind::Resource => "this resource",
        GrantKind::Targets => "these targets",
        GrantKind::Folder => "files under this folder",
        GrantKind::Sql => "SQL that only reads",
        GrantKind::Arguments => "these arguments unchanged",
    }
}

/// None if the call takes a `once` approval only.
pub(super) fn fields(detail: &CallDetail) -> Vec<Field> {
    let call = &detail.call;
    let hold = call.hold.as_ref();
    if hold.is_none_or(|it| it.incident.is_some() || it.doubt.is_some() || !it.over_caps.is_empty())
    {
        return vec![];
    }
    let standing: Vec<_> =
        detail.grant_offers.iter().map(|it| label(it.kind)).chain([WHOLE_TOOL]).collect();
    let mut fields = vec![Field::choice(SCOPE, &[&[ONCE], &standing[..]].concat())];
    for offer in &detail.grant_offers {
        let waiting = (!offer.covers.is_empty()).then(|| {
            let count = counted(offer.covers.len(), "waiting call");
            Tone::Warning.of(format!("; and {count}: {}", joined(&offer.covers, ", ")))
        });
        let mut own = vec![
            Field::note("Covers", Tone::Plain.of(offer.words.raw()) + waiting),
            Field::note("Where", Tone::Muted.of(offer.condition.raw())),
        ];
        if !offer.also.is_empty() {
            own.push(Field::note("Siblings", joined(offer.also.keys(), ", ")));
            own.push(Field::choice("For", &[WITH_SIBLINGS, ALONE]));
        }
        fields.extend(own.into_iter().map(|field| field.only_if(SCOPE, &[label(offer.kind)])));
    }
    let everything = Tone::Danger.of("any arguments, on any resource");
    fields.push(Field::note("Covers", everything).only_if(SCOPE, &[WHOLE_TOOL]));
    let uses = Field::text(
        "Uses",
        if call.request.amount.is_some() { 5 } else { 50 },
        "calls in all, this one included",
    );
    let total = call
        .request
        .amount
        .map(|it| Field::text("Total", it, "this call included: raise it for later calls"));
    fields.extend([uses].into_iter().chain(total).map(|field| field.only_if(SCOPE, &standing)));
    fields
}

pub(super) fn chosen(form: &Form, call: &CallView, offers: &[GrantOffer]) -> Result<Scope, String> {
    if [ONCE, ""].contains(&form.value(SCOPE)) {
        return Ok(Scope::Once);
    }
    let offer = offers.iter().find(|it| label(it.kind) == form.value(SCOPE));
    Ok(Scope::Standing(Bounds {
        uses: form.required("Uses")?,
        total: call.request.amount.map(|_| form.required("Total")).transpose()?,
        resource: None,
        conditions: offer.iter().map(|it| it.condition.clone()).collect(),
        also: offer
            .filter(|_| form.value("For") == WITH_SIBLINGS)
            .map(|it| it.also.clone())
            .unwrap_or_default(),
    }))
}
