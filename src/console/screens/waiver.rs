//! The waiver that a high finding takes.

use crate::console::dialog::form::{Field, Form};
use crate::model::text::Text;

const WAIVER: &str = "Waiver";

pub(super) fn field() -> Field {
    Field::text(WAIVER, "", "why the high findings are harmless")
}

pub(super) fn read(form: &Form, is_needed: bool, of: &str) -> Result<Option<Text>, String> {
    match form.value(WAIVER) {
        _ if !is_needed => Ok(None),
        "" => Err(format!("{of} has a high finding: it is decided alone, and with a waiver.")),
        reason => Ok(Some(reason.into())),
    }
}
