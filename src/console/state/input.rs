//! Keys, pastes and the mouse, sent to whatever has the focus.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use super::{Effect, Overlay, Spot, State};
use crate::cards::Tone;
use crate::console::dialog::{Phase, form};
use crate::console::keys::Action;

impl State {
    pub(super) fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) => self.mouse(mouse),
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        if (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL) {
            return self.effects.push(Effect::Quit);
        }
        if self.awaits_dialog() {
            return self.key_before_dialog(key);
        }
        (self.notice, self.session.early) = (None, None);
        let actions = self.settings.keys.actions(key, self.dialog().is_some());
        match &mut self.overlay {
            None => self.perform(&actions),
            Some(Overlay::Dialog(_)) => self.dialog_key(key, actions.first().copied()),
            Some(Overlay::Help { scroll }) => {
                match actions.first().and_then(|it| scrolled(*scroll, *it, self.measures.page)) {
                    Some(to) => *scroll = to,
                    None => self.overlay = None,
                }
            }
            Some(Overlay::Filter(input)) => match key.code {
                KeyCode::Enter => self.overlay = None,
                KeyCode::Esc => {
                    self.overlay = None;
                    self.set_filter(String::new());
                }
                KeyCode::Up | KeyCode::Down => self.perform(&actions),
                _ => {
                    form::edit(input, key);
                    let filter = input.value().to_owned();
                    self.set_filter(filter);
                }
            },
            Some(Overlay::Command(input)) => match key.code {
                KeyCode::Esc => self.overlay = None,
                KeyCode::Tab => {
                    if let Some(name) = Self::completions(input.value()).first() {
                        *input = (*name).into();
                    }
                }
                KeyCode::Enter => {
                    let line = input.value().to_owned();
                    self.overlay = None;
                    self.command(&line);
                }
                _ => form::edit(input, key),
            },
        }
    }

    /// It may be the start of a reason, so it does nothing unless it cancels.
    fn key_before_dialog(&mut self, key: KeyEvent) {
        if self.settings.keys.actions(key, true).contains(&Action::Cancel) {
            (self.notice, self.session.early, self.session.gathering) = (None, None, None);
        } else {
            let cancel = self.settings.keys.label(Action::Cancel);
            self.say(
                Tone::Accent,
                format!("Still reading what you want to decide; {cancel} cancels."),
            );
        }
    }

    fn dialog_key(&mut self, key: KeyEvent, action: Option<Action>) {
        let (now, page) = (self.uptime, self.measures.page);
        let Some(dialog) = self.dialog_mut() else { return };
        dialog.touched(action == Some(Action::Confirm) && key.kind == KeyEventKind::Press, now);
        let by = if matches!(key.code, KeyCode::Up | KeyCode::Down) { 1 } else { page };
        let action = match action {
            Some(Action::ReadOn) if !dialog.overflows => Some(Action::NextField),
            Some(Action::ReadBack) if !dialog.overflows => Some(Action::PreviousField),
            other => other,
        };
        match action {
            Some(Action::Cancel) => self.overlay = dialog.back().map(Overlay::Dialog),
            Some(Action::ReadOn) => dialog.scroll = dialog.scroll.saturating_add(by),
            Some(Action::ReadBack) => dialog.scroll = dialog.scroll.saturating_sub(by),
            Some(Action::ReadEnd) => dialog.scroll = usize::MAX,
            _ if matches!(dialog.phase, Phase::Confirming { .. }) || dialog.is_pending() => {}
            Some(Action::Reedit) => {
                let draft = dialog.draft.clone();
                self.effects.extend(draft.map(Effect::Edit));
            }
            Some(Action::NextField) => dialog.form.move_focus(true),
            Some(Action::PreviousField) => dialog.form.move_focus(false),
            Some(_) => {}
            None => dialog.form.press(key),
        }
    }

    fn paste(&mut self, text: &str) {
        let pasted = match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => {
                dialog.touched(false, self.uptime);
                dialog.complaint = dialog.form.paste(text).err();
                return;
            }
            Some(Overlay::Filter(input) | Overlay::Command(input)) => form::paste(input, text),
            _ => Err("Pasted text goes only into a text field.".into()),
        };
        if let Some(Overlay::Filter(input)) = &self.overlay {
            self.set_filter(input.value().to_owned());
        }
        if let Err(why) = pasted {
            self.say(Tone::Warning, why);
        }
    }

    /// The mouse selects and scrolls. It decides nothing.
    fn mouse(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let spot = self.measures.spots.iter().find(|it| it.0.contains(at)).map(|it| it.1.clone());
        let by: isize = match mouse.kind {
            MouseEventKind::ScrollDown => 3,
            MouseEventKind::ScrollUp => -3,
            MouseEventKind::Down(MouseButton::Left) => 0,
            _ => return,
        };
        self.session.early = None;
        match (&mut self.overlay, spot) {
            (Some(Overlay::Dialog(it)), _) => it.scroll = it.scroll.saturating_add_signed(by),
            (Some(Overlay::Help { scroll }), _) => *scroll = scroll.saturating_add_signed(by),
            (Some(_), _) => {}
            (None, Some(Spot::Tab(list))) if by == 0 => self.show(list),
            (None, Some(Spot::Row(key))) if by == 0 => {
                let pane = self.pane_mut();
                if let Some(at) = pane.rows().iter().position(|row| row.key() == key) {
                    pane.select(at);
                }
            }
            (None, Some(Spot::Row(_))) => self.pane_mut().step(by > 0),
            (None, _) => self.scroll = self.scroll.saturating_add_signed(by),
        }
    }
}

/// Where a movement key takes a text. Drawing brings it back within the end.
pub(super) fn scrolled(from: usize, action: Action, page: usize) -> Option<usize> {
    Some(match action {
        Action::Down => from.saturating_add(1),
        Action::Up => from.saturating_sub(1),
        Action::PageDown => from.saturating_add(page),
        Action::PageUp => from.saturating_sub(page),
        Action::First => 0,
        Action::Last => usize::MAX,
        _ => return None,
    })
}
