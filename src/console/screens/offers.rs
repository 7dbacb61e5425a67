//! A counter-offer: a form for the arguments, then the call that they come to, to be signed.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{CallDetail, DraftOffer, MakeOffer};
use crate::cards::call;
use crate::console::dialog::form::{Field, Form, LONGEST_ENTRY};
use crate::console::dialog::{Dialog, Step};
use crate::console::request::{Act, Preview};
use crate::model::edit::{Edit, typed_json};
use crate::model::ids::CallId;
use crate::model::text::is_hidden;

const MOST_FIELDS: usize = 6;
const LONGEST_LABEL: usize = 24;
const OTHER: &str = "Any other";

/// An argument that has a field of its own.
struct Editable {
    name: String,
    /// Text is typed as it is, and anything else as JSON.
    is_text: bool,
    typed: String,
}

pub(super) fn edit(detail: Arc<CallDetail>) -> Option<Step> {
    let (held, asked) = (detail.call.clone(), detail.arguments.clone()?);
    let editable = editable(&detail);
    let fields = editable.iter().map(|it| {
        let is_amount = detail.amount_argument.as_ref().is_some_and(|name| name.raw() == it.name);
        Field::text(
            &it.name,
            &it.typed,
            if is_amount { "in the tool's own unit" } else { "sent to the tool" },
        )
    });
    let other = Field::text(OTHER, "", "POINTER=JSON, such as /items/0/quantity=1");
    let fields: Vec<_> = fields.chain([other]).collect();
    let dialog = Dialog::new("Counter-offer", "offer", move |doc, context| {
        call::brief(&detail, doc, context)
    });
    Some(dialog.leading_to("Offer which arguments?").fields(fields).then(move |form, _| {
        let arguments = edited(&asked, &editable, form)?;
        Ok(Step::Preview(vec![Preview::Offer(Box::new(held.clone()), arguments)]))
    }))
}

/// The amount comes first, since that is what is most often changed.
fn editable(detail: &CallDetail) -> Vec<Editable> {
    let members = detail.arguments.iter().filter_map(Value::as_object).flatten();
    let all = members.map(|(name, value)| Editable {
        name: name.clone(),
        is_text: value.is_string(),
        typed: value.as_str().map_or_else(|| value.to_string(), str::to_owned),
    });
    let is_plain = |text: &str| !text.chars().any(|c| c.is_control() || is_hidden(c));
    let fits = |it: &Editable| it.name.len() <= LONGEST_LABEL && it.typed.len() < LONGEST_ENTRY;
    let mut all: Vec<_> = all
        .filter(|it| fits(it) && it.name != OTHER && is_plain(&it.name) && is_plain(&it.typed))
        .collect();
    all.sort_by_key(|it| detail.amount_argument.as_ref().is_none_or(|name| name.raw() != it.name));
    all.truncate(MOST_FIELDS);
    all
}

fn edited(asked: &Value, editable: &[Editable], form: &Form) -> Result<Value, String> {
    let mut arguments = asked.clone();
    for Editable { name, is_text, typed } in editable {
        arguments[name] = match form.value(name) {
            same if same == typed.trim() => continue,
            text if *is_text => text.into(),
            json => typed_json(json).map_err(|cause| format!("{name}: {cause}"))?,
        };
    }
    form.optional::<Edit>(OTHER)?.map_or(Ok(()), |edit| edit.apply(&mut arguments))?;
    Ok(arguments)
}

pub fn sign(held: CallId, draft: DraftOffer, drafted: CallDetail) -> Dialog {
    let (call, digest) = (drafted.call.clone(), drafted.call.digest);
    let valid_for = drafted.call.hold.as_ref().map(|hold| hold.valid_for).unwrap_or_default();
    let fields = [
        Field::reason("optional; the agent is told this"),
        Field::text("Valid for", valid_for, "how long the agent has to use it"),
    ];
    let mut dialog =
        Dialog::new("Offer", "call", move |doc, context| call::brief(&drafted, doc, context));
    dialog.names = format!("in place of {held} · digest {}", digest.short());
    dialog.granting().fields(fields).building(move |form, now| {
        let expires_at = now + form.optional("Valid for")?.unwrap_or(valid_for);
        let offer = MakeOffer::of(draft.clone(), &call, expires_at, form.reason().ok());
        Ok(Act::Offer(held.clone(), Box::new(offer)))
    })
}
