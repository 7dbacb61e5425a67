//! Every key, from the table.

use ratatui::layout::Rect;

use super::{Canvas, above, behead, padded};
use crate::cards::text::joined;
use crate::cards::{Doc, Tone};
use crate::console::keys::{Action, BINDINGS, Binding, Keymap};
use crate::console::state::{Overlay, State};

const TWO_COLUMNS_FROM: u16 = 140;

pub(super) fn draw(state: &mut State, canvas: &mut Canvas, area: Rect) {
    let (top, body) = behead(area);
    let (body, keys) = (padded(body), &state.settings.keys);
    let groups: Vec<_> = BINDINGS.chunk_by(|one, next| one.group == next.group).collect();
    let mut doc = Doc::new(body.width.into());
    if area.width >= TWO_COLUMNS_FROM {
        let (left, right) = groups.split_at(groups.len() / 2);
        doc.columns(|doc| write(doc, left, keys), |doc| write(doc, right, keys));
    } else {
        write(&mut doc, &groups, keys);
    }
    let Some(Overlay::Help { scroll }) = &mut state.overlay else { return };
    canvas.scrolled(body, &doc, scroll, &keys.label(Action::PageDown));
    canvas.rule(top, Tone::Accent.of("Keys"), above(*scroll));
    state.measures.page = usize::from(body.height).saturating_sub(2).max(1);
}

fn write(doc: &mut Doc, groups: &[&[Binding]], keys: &Keymap) {
    let labels = |binding: &Binding| joined(keys.labels(binding.action), " ");
    let all = || groups.iter().copied().flatten();
    let widest_label = all().map(|it| labels(it).chars().count()).max().unwrap_or(0);
    let widest_name = all().map(|it| it.name.len()).max().unwrap_or(0);
    for bindings in groups {
        doc.heading(&bindings[0].group.to_string(), "");
        for binding in *bindings {
            let labels = Tone::Accent.of(format!("{:widest_label$} ", labels(binding)));
            let name = Tone::Muted.of(format!("{:widest_name$}  ", binding.name));
            doc.hanging(labels + name, binding.help);
        }
    }
}
