//! What each action and each `:` command does.

use std::sync::Arc;

use strum::IntoEnumIterator;

use super::input::scrolled;
use super::pane::Pane;
use super::{Connection, Effect, Overlay, Query, Session, State};
use crate::cards::Tone;
use crate::client;
use crate::console::keys::{Action, BINDINGS, Group};
use crate::console::request::Subject;
use crate::console::screens::{List, Screen, Target};
use crate::console::theme::Theme;
use crate::ledger::Verification;
use crate::model::listing::CallFilter;
use crate::model::source::near_match;
use crate::model::text::terminal_safe_json;

impl State {
    /// Carries out a key. Several decisions can share one, and the card tells which is meant.
    pub(super) fn perform(&mut self, actions: &[Action]) {
        let Some(&action) = actions.first() else { return };
        let in_list = self.session.trail.is_empty();
        match action {
            Action::Down | Action::Up if in_list => self.pane_mut().step(action == Action::Down),
            Action::First | Action::Last if in_list => self.pane_mut().jump(action == Action::Last),
            Action::NextList | Action::PreviousList => self.cycle(action == Action::NextList),
            Action::Back => self.back(),
            Action::Open if in_list => {
                match self.card().and_then(|it| Some((it.id(), it.calls()?))) {
                    Some(scope) => self.show_calls(Some(scope)),
                    None => self.session.trail.extend(self.target()),
                }
            }
            Action::Verify => self.verify(),
            Action::Sources => {
                self.preferences.sources ^= true;
                self.scroll = 0;
            }
            Action::Open => {}
            Action::Command => self.overlay = Some(Overlay::Command(Default::default())),
            Action::Stop | Action::Delegate => self.start(action),
            Action::NextPart | Action::PreviousPart => {
                self.scroll = self.measures.landmark(self.scroll, action == Action::NextPart);
            }
            Action::Raw => self.preferences.raw ^= true,
            Action::Unified => self.preferences.unified ^= true,
            Action::Times => self.preferences.exact_times ^= true,
            Action::Switch => self.switch((self.login + 1) % self.logins.len().max(1)),
            Action::Refresh => self.effects.push(Effect::Repaint),
            Action::Background => self.effects.push(Effect::Background),
            Action::Help => self.overlay = Some(Overlay::Help { scroll: 0 }),
            Action::Quit => self.effects.push(Effect::Quit),
            _ if action.binding().group == Group::Lists => self.change_list(action),
            _ => match Screen::iter().find(|screen| screen.action() == action) {
                Some(screen) => self.show(screen.lists()[0]),
                None => match scrolled(self.scroll, action, self.measures.page) {
                    Some(to) => self.scroll = to,
                    None => self.on_card(actions),
                },
            },
        }
        self.refilter();
    }

    fn change_list(&mut self, action: Action) {
        if !self.session.trail.is_empty() {
            let back = self.settings.keys.label(Action::Back);
            return self.say(Tone::Warning, format!("That is for lists; {back} goes back."));
        }
        let columns = self.list.about().columns.len();
        let pane = self.pane_mut();
        match action {
            Action::Filter => {
                return self.overlay = Some(Overlay::Filter(pane.filter.as_str().into()));
            }
            Action::Mark => {
                pane.toggle_mark();
                let last = pane.position().map(|at| at + 1) == Some(pane.rows().len());
                return if !last {
                    pane.step(true)
                };
            }
            Action::MarkAll => return pane.toggle_all_marks(),
            Action::Sort => {
                let next = pane.sort.map_or(0, |column| column + 1);
                pane.sort = (next < columns).then_some(next);
                if !pane.is_long {
                    return;
                }
            }
            Action::Reverse => pane.reverse ^= true,
            _ => pane.all ^= true,
        }
        pane.restart();
    }

    fn on_card(&mut self, actions: &[Action]) {
        if self.card_is_coming() {
            return self.session.early = Some(actions.to_vec());
        }
        let Some(card) = self.card() else {
            let why = "Nothing is selected.";
            return match actions[0].is_decision() {
                true => self.refuse_dialog(self.obstacle().unwrap_or(why.into())),
                false => self.say(Tone::Warning, why),
            };
        };
        let link = card.links().into_iter().find(|link| actions.contains(&link.0));
        match (actions[0], link) {
            (_, Some((_, subject))) => self.session.trail.push(Target::Remote(subject)),
            (Action::Copy, _) => {
                let (text, what) = card.copied();
                self.copy(text, &what);
            }
            (Action::CopyJson, _) => {
                self.copy(terminal_safe_json(&format!("{:#}", card.json())), "the JSON");
            }
            (action, _) if action.binding().group == Group::Follow => {
                self.say(Tone::Warning, format!("This links to no {}.", action.binding().name));
            }
            _ => self.decide(card, actions),
        }
    }

    fn card_is_coming(&self) -> bool {
        let failed =
            self.card_error().is_some() || self.pane().is_some_and(|it| it.error().is_some());
        match self.session.connection {
            Connection::Connecting => true,
            _ => self.staleness().is_none() && !failed && !self.card_is_fresh(),
        }
    }

    pub(super) fn replay_early_key(&mut self) {
        if !self.card_is_coming()
            && let Some(actions) = self.session.early.take()
        {
            self.notice = None;
            self.on_card(&actions);
        }
    }

    fn copy(&mut self, text: String, what: &str) {
        self.say(Tone::Good, format!("Sent {what} to the terminal's clipboard."));
        self.effects.push(Effect::Copy(text));
    }

    fn back(&mut self) {
        if self.session.trail.pop().is_some() {
            return;
        }
        let pane = self.pane_mut();
        if !std::mem::take(&mut pane.marks).is_empty() {
            return;
        }
        if pane.filter.is_empty() && pane.scope.is_some() {
            return self.show(List::Report);
        }
        self.set_filter(String::new());
    }

    /// Shows the calls of a report row, or all of them again.
    fn show_calls(&mut self, scope: Option<(String, CallFilter)>) {
        let mut pane = Pane::of(List::Calls);
        if scope.is_some() {
            self.show(List::Calls);
        }
        pane.scope = scope;
        self.session.panes.insert(List::Calls, pane);
        self.start_afresh();
    }

    fn verify(&mut self) {
        if let Some(why) = self.staleness().or_else(|| self.refusal_to_start(Action::Verify)) {
            return self.say(Tone::Warning, why);
        }
        if !std::mem::replace(&mut self.session.is_verifying, true) {
            self.effects.push(Effect::Read(Query::Verify));
        }
        self.say(Tone::Accent, "Verifying the ledger…");
    }

    /// The verdict opens only over the ledger's own list, so that it takes no key meant for another item.
    pub(super) fn verified(&mut self, verdict: client::Result<Verification>) {
        self.session.is_verifying = false;
        match verdict {
            Err(error) => self.say(Tone::Danger, error),
            Ok(verdict) => {
                self.say(if verdict.ok { Tone::Good } else { Tone::Danger }, &verdict);
                if self.list == List::Audit && self.overlay.is_none() {
                    self.session.trail.push(Target::Local(Arc::new(verdict)));
                }
            }
        }
    }

    pub(super) fn show(&mut self, list: List) {
        self.session.trail.clear();
        if self.pane().is_some_and(|pane| pane.scope.is_some()) {
            self.show_calls(None);
        }
        if std::mem::replace(&mut self.list, list) != list {
            self.session.freshness.next_round(self.uptime);
        }
    }

    fn cycle(&mut self, forward: bool) {
        let lists: Vec<_> = Screen::iter().flat_map(Screen::lists).collect();
        let at = lists.iter().position(|list| **list == self.list).unwrap_or(0);
        self.show(*lists[(at + if forward { 1 } else { lists.len() - 1 }) % lists.len()]);
    }

    pub(super) fn set_filter(&mut self, filter: String) {
        let pane = self.pane_mut();
        if pane.filter != filter {
            pane.filter = filter;
            pane.restart();
            self.refilter();
        }
    }

    pub(super) fn refilter(&mut self) {
        let mut pane = std::mem::take(self.pane_mut());
        if let Some(context) = self.context() {
            pane.arrange(&context);
        }
        *self.pane_mut() = pane;
    }

    /// Acts as somebody else, or on another registry. Nothing read under one login outlives it.
    fn switch(&mut self, login: usize) {
        if self.logins.len() < 2 {
            return self.say(Tone::Warning, "There is one saved login; `sayso login` adds more.");
        }
        if self.unanswered().is_some() && self.staleness().is_none() {
            return self.say(Tone::Warning, "Wait for the outcome of your last decision.");
        }
        let left_open = self.unanswered().map(|_| " Your last decision's outcome is unknown.");
        let selected = self.pane().and_then(|pane| pane.selected()).map(|row| row.key());
        (self.login, self.session) = (login, Session::default());
        self.pane_mut().seek = selected;
        self.effects.push(Effect::Connect(login));
        let label = &self.logins[login];
        self.say(Tone::Accent, format!("Switched to {label}.{}", left_open.unwrap_or_default()));
    }

    /// The commands that start with what has been typed.
    pub fn completions(typed: &str) -> Vec<&'static str> {
        let typed = typed.trim().to_lowercase();
        let actions =
            BINDINGS.iter().filter(|it| !matches!(it.group, Group::Move | Group::Dialogs));
        let names = List::iter().map(List::name).chain(actions.map(|it| it.name));
        names.chain(["theme", "login"]).filter(|name| name.starts_with(&typed)).collect()
    }

    /// Starts at a list, or at an item with its own list behind it.
    pub fn open(&mut self, place: &str) {
        self.command(place);
        if let Some(Target::Remote(subject)) = self.session.trail.last() {
            self.list = List::of(subject);
        }
    }

    pub fn command(&mut self, line: &str) {
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let (lower, rest) = (word.to_lowercase(), rest.trim());
        let known = Self::completions(word);
        let name = match known.as_slice() {
            _ if lower == "q" => "quit",
            [only] => only,
            _ => &lower,
        };
        let by_title = || List::iter().find(|list| list.about().title.eq_ignore_ascii_case(word));
        if let Some(list) = List::iter().find(|list| list.name() == name).or_else(by_title) {
            self.show(list);
            return self.set_filter(rest.to_owned());
        }
        let near = near_match(word, Self::completions("")).filter(|_| !word.contains(['.', '-']));
        match (name, Action::named(name).filter(|_| known.contains(&name))) {
            ("", _) => {}
            (_, Some(action)) => self.perform(&[action]),
            ("theme", _) => match Theme::built_in(rest) {
                Some(theme) => self.settings.theme = theme,
                None => self.say(Tone::Warning, format!("The themes are: {}.", Theme::names())),
            },
            ("login", _) => match self.logins.iter().position(|it| it.eq_ignore_ascii_case(rest)) {
                Some(login) => self.switch(login),
                None => {
                    self.say(Tone::Warning, format!("The logins are: {}.", self.logins.join(", ")))
                }
            },
            _ => match (near, Subject::of_id(word)) {
                (None, Some(subject)) => self.session.trail.push(Target::Remote(subject)),
                (near, _) => {
                    let hint = near.map(|it| format!(" Did you mean `{it}`?")).unwrap_or_default();
                    self.say(Tone::Warning, format!("There is no command `{word}`.{hint}"));
                }
            },
        }
    }
}
