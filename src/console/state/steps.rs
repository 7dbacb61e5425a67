//! From a key to a dialog: on one card, on a batch, or after a preview or the editor.

use std::sync::Arc;
use std::time::Duration;

use super::{Effect, Overlay, Query, State};
use crate::cards::Tone;
use crate::cards::text::sentence;
use crate::client;
use crate::console::dialog::{Dialog, OpenedOn, Phase, Step};
use crate::console::keys::Action;
use crate::console::screens::{Card, Target, contracts, delegate, stops};
use crate::model::source::Source;
use crate::model::user::Role;

impl State {
    /// Why nothing at all can be decided now.
    pub fn obstacle(&self) -> Option<String> {
        if self.settings.read_only {
            return Some("This console is read-only.".into());
        }
        self.staleness().map(|why| format!("Stale data cannot be decided on: {why}."))
    }

    /// Why `action` cannot be taken on `card`.
    pub fn refusal(&self, card: &dyn Card, action: Action) -> Option<String> {
        let context = self.context()?;
        match card.offers(&context).into_iter().find(|offer| offer.0 == action) {
            Some((_, verdict)) => verdict.err().map(sentence),
            None => Some(sentence(card.why_not(action, &context).unwrap_or_else(|| {
                let status = card.status(&context).text();
                let status = status.trim_start_matches(|c: char| !c.is_alphabetic());
                format!("That key does not apply to {} ({status}).", card.id())
            }))),
        }
    }

    /// Why I may not place a stop, or issue a delegation.
    pub fn refusal_to_start(&self, action: Action) -> Option<String> {
        let roles: &[Role] = match action {
            Action::Delegate => &[Role::Operator, Role::Issuer],
            Action::Verify => &[Role::Auditor],
            _ => &[Role::Operator],
        };
        match self.overview() {
            Some(overview) => overview.me.require(roles).err().map(sentence),
            None => Some("Still connecting.".into()),
        }
    }

    /// Starts a stop or a delegation, which need no item. The form opens even while the console is
    /// connecting or busy: that is checked when it is confirmed.
    pub(super) fn start(&mut self, action: Action) {
        let read_only = self.obstacle().filter(|_| self.settings.read_only);
        if let Some(why) = read_only.or_else(|| self.overview().and(self.refusal_to_start(action)))
        {
            return self.refuse_dialog(why);
        }
        let step = match action {
            Action::Delegate => delegate::ask_terms(),
            _ => stops::ask_scope(&self.card().map(|card| card.parties()).unwrap_or_default()),
        };
        self.take(step, OpenedOn::Nothing);
    }

    /// Stands in for a dialog that cannot open, until it is dismissed. The reason that somebody goes
    /// on to type would otherwise act as commands, and could open another decision.
    pub(super) fn refuse_dialog(&mut self, why: String) {
        match self.overview() {
            Some(_) => self.overlay = Some(Overlay::Dialog(Box::new(Dialog::refused(why)))),
            // No dialog is drawn before the first answer, and nothing is listed to decide on.
            None => self.say(Tone::Warning, why),
        }
    }

    /// Whether a decision's key has been pressed, and its items are still being read.
    pub(super) fn awaits_dialog(&self) -> bool {
        let mut early = self.session.early.iter().flatten();
        self.session.gathering.is_some() || early.any(|action| action.is_decision())
    }

    /// Starts whichever of a key's actions the card offers.
    pub(super) fn decide(&mut self, card: Arc<dyn Card>, actions: &[Action]) {
        let Some(context) = self.context() else { return };
        let offers = card.offers(&context);
        let offered = actions.iter().find(|action| offers.iter().any(|it| it.0 == **action));
        let Some(&action) = offered else {
            let why = actions.iter().find_map(|action| card.why_not(*action, &context));
            let why = why.or_else(|| self.refusal(&*card, actions[0]));
            return self.refuse_dialog(why.unwrap_or_default());
        };
        if let Some(why) = self.obstacle().or_else(|| self.busy()) {
            return self.refuse_dialog(why);
        }
        if self.session.trail.is_empty() && !self.marked().is_empty() {
            return self.gather(action);
        }
        if let Some(why) = self.refusal(&*card, action) {
            return self.refuse_dialog(why);
        }
        let opened_on = OpenedOn::Card { action, id: card.id(), digest: card.digest() };
        if let Some(step) = self.begin(card, action) {
            self.take(step, opened_on);
        }
    }

    /// A card's next step, headed by the id and digest that are on screen.
    fn begin(&self, card: Arc<dyn Card>, action: Action) -> Option<Step> {
        let (id, digest) = (card.id(), card.digest());
        let mut step = card.begin(action, &self.context()?)?;
        if let Step::Ask(dialog) = &mut step {
            dialog.names = digest.map_or(id.clone(), |it| format!("{id} · digest {}", it.short()));
        }
        Some(step)
    }

    fn marked(&self) -> Vec<Target> {
        self.pane().into_iter().flat_map(|it| it.marked()).map(|it| it.clone().target()).collect()
    }

    fn gather(&mut self, action: Action) {
        let subjects = self.marked().into_iter().filter_map(|target| match target {
            Target::Remote(subject) => Some(subject),
            Target::Local(_) => None,
        });
        self.effects.push(Effect::Read(Query::Batch(subjects.collect())));
        self.session.gathering = Some(action);
    }

    pub(super) fn gathered(&mut self, cards: client::Result<Vec<Arc<dyn Card>>>) {
        let Some(action) = self.session.gathering.take() else { return };
        self.notice = None;
        let keys = self.pane().into_iter().flat_map(|pane| pane.marks.clone()).collect();
        match cards.map_err(|error| error.to_string()).and_then(|it| self.batch(it, action)) {
            Ok(step) => self.take(step, OpenedOn::Marks(keys)),
            Err(why) => self.refuse_dialog(why),
        }
    }

    fn batch(&self, mut cards: Vec<Arc<dyn Card>>, action: Action) -> Result<Step, String> {
        let marked = self.marked();
        cards.extend(marked.iter().filter_map(|target| match target {
            Target::Local(card) => Some(card.clone()),
            Target::Remote(_) => None,
        }));
        let is_marked = |card: &Arc<dyn Card>| marked.iter().any(|it| it.id() == card.id());
        if !cards.iter().all(is_marked) || cards.len() != marked.len() {
            return Err("The marks changed meanwhile. Look again.".into());
        }
        let (mut dialogs, mut previews, mut acts) = (Vec::new(), Vec::new(), Vec::new());
        for card in cards {
            if let Some(why) = self.refusal(&*card, action) {
                return Err(format!("Unmark {}: {why}", card.id()));
            }
            match self.begin(card, action) {
                Some(Step::Ask(dialog)) if !dialog.leads_on => dialogs.push(*dialog),
                Some(Step::Preview(more)) => previews.extend(more),
                Some(Step::Send(more)) => acts.extend(more),
                _ => return Err("This is done to one item at a time. Clear the marks.".into()),
            }
        }
        Ok(match Dialog::batch(dialogs) {
            Some(dialog) => dialog.into(),
            None if previews.is_empty() => Step::Send(acts),
            None => Step::Preview(previews),
        })
    }

    pub(super) fn take(&mut self, step: Step, opened_on: OpenedOn) {
        match step {
            Step::Ask(mut dialog) => {
                dialog.opened_on = opened_on;
                if let Some(Overlay::Dialog(before)) = self.overlay.take() {
                    dialog.follow(before);
                }
                self.overlay = Some(Overlay::Dialog(dialog));
            }
            Step::Preview(previews) => {
                // It takes the keys at once, so that a reason typed ahead does not act as commands.
                if self.dialog().is_none() {
                    self.take(Dialog::placeholder().into(), opened_on);
                }
                let since = self.uptime;
                self.dialog_mut().into_iter().for_each(|it| it.phase = Phase::Waiting { since });
                self.effects.push(Effect::Read(Query::Preview(since, previews)));
            }
            Step::Edit(draft) => {
                let kept = self.drafts.get(&draft.file).cloned();
                self.effects.push(Effect::Edit(kept.unwrap_or(draft)));
            }
            Step::Send(acts) => self.send(acts),
        }
    }

    pub(super) fn previewed(&mut self, since: Duration, dialogs: client::Result<Vec<Dialog>>) {
        let waiting = self.dialog_mut().filter(|it| it.phase == Phase::Waiting { since });
        let Some(waiting) = waiting else { return };
        let opened_on = waiting.opened_on.clone();
        match dialogs {
            Ok(mut all) => {
                let is_batch = matches!(opened_on, OpenedOn::Marks(_));
                let dialog = if is_batch { Dialog::batch(all) } else { all.pop() };
                self.take(dialog.map_or(Step::Send(Vec::new()), Step::from), opened_on);
            }
            Err(error) if waiting.leads_on => {
                (waiting.phase, waiting.complaint) = (Phase::Armed, Some(sentence(error)));
            }
            Err(error) => self.refuse_dialog(sentence(error)),
        }
    }

    /// A draft is kept until it is proposed or emptied, so that a mistake in it loses nothing.
    pub(super) fn edited(&mut self, saved: Result<Source, String>) {
        self.start_afresh();
        match (saved, self.dialog_mut()) {
            (Err(why), Some(dialog)) => dialog.complaint = Some(sentence(why)),
            (Err(why), None) => self.say(Tone::Danger, why),
            (Ok(draft), _) if draft.text.trim().is_empty() => {
                self.drafts.remove(&draft.file);
                self.overlay = None;
                self.say(Tone::Warning, "The file was empty, so the draft is dropped.");
            }
            (Ok(draft), _) => {
                self.drafts.insert(draft.file.clone(), draft.clone());
                self.take(contracts::propose(draft), OpenedOn::Nothing);
            }
        }
    }
}
