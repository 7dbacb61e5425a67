//! From a dialog to the registry, and what came of it.

use super::{Effect, Query, Reply, State};
use crate::cards::Tone;
use crate::cards::text::{joined, sentence};
use crate::client::Result;
use crate::console::dialog::{OpenedOn, Phase};
use crate::console::request::Act;

const TOKEN_LOST: &str = " Its token was in that reply: revoke it and issue another.";

#[derive(Default)]
pub(super) struct Outbox {
    /// Sent, and not yet answered.
    sending: Vec<Act>,
    /// Sent, and the reply was lost.
    in_doubt: Vec<Act>,
    pub looking: bool,
}

impl State {
    /// What the status line says for as long as a decision's outcome is open.
    pub fn unanswered(&self) -> Option<String> {
        let Outbox { sending, in_doubt, .. } = &self.session.outbox;
        let cut_off = sending.iter().filter(|_| self.staleness().is_some());
        let acts = joined(in_doubt.iter().chain(cut_off).map(Act::done), ", ");
        if acts.is_empty() {
            return (!sending.is_empty()).then(|| "Sending…".into());
        }
        Some(format!("Outcome unknown: no answer says whether you {acts}. It will be looked up."))
    }

    pub(super) fn busy(&self) -> Option<String> {
        let Outbox { sending, in_doubt, .. } = &self.session.outbox;
        let open = !sending.is_empty() || !in_doubt.is_empty();
        open.then(|| "Wait for the outcome of your last decision.".into())
    }

    pub(super) fn send(&mut self, acts: Vec<Act>) {
        if acts.is_empty() {
            return self.overlay = None;
        }
        if let Some(dialog) = self.dialog_mut() {
            dialog.phase = Phase::Sending;
        }
        self.session.outbox.sending.clone_from(&acts);
        self.effects.push(Effect::Send(acts));
    }

    /// Voids a dialog whose item is no longer what it shows.
    pub(super) fn recheck_dialog(&mut self) {
        let Some(dialog) =
            self.dialog().filter(|it| it.void.is_none() && it.phase != Phase::Sending)
        else {
            return;
        };
        let void = match &dialog.opened_on {
            OpenedOn::Nothing => None,
            OpenedOn::Card { action, id, digest } => match self.card() {
                Some(card) if card.id() == *id && card.digest() == *digest => {
                    self.refusal(&*card, *action)
                }
                _ => Some(format!("{id} changed while you were reading. Look at it again.")),
            },
            OpenedOn::Marks(keys) => {
                let gone =
                    keys.iter().find(|key| self.pane().is_none_or(|it| !it.marks.contains(*key)));
                gone.map(|key| format!("{key} has left the list. Look at the batch again."))
            }
        };
        if let Some(dialog) = self.dialog_mut() {
            dialog.void = void;
        }
    }

    pub(super) fn tick_dialog(&mut self) {
        self.recheck_dialog();
        let (uptime, now) = (self.uptime, self.now());
        let unread = || (!self.card_is_fresh()).then(|| "Still catching up. Try again.".to_owned());
        let on_card = self.dialog().is_some_and(|it| !matches!(it.opened_on, OpenedOn::Nothing));
        let obstacle =
            self.obstacle().or_else(|| self.busy()).or_else(|| unread().filter(|_| on_card));
        let Some(dialog) = self.dialog_mut() else { return };
        if !dialog.tick(uptime) || dialog.void.is_some() {
            return;
        }
        let opened_on = dialog.opened_on.clone();
        match obstacle.map_or_else(|| dialog.build(now), Err) {
            Ok(step) => self.take(step, opened_on),
            Err(why) => dialog.complaint = Some(why),
        }
    }

    pub(super) fn acted(&mut self, results: Vec<Result<Reply>>) {
        let acts = std::mem::take(&mut self.session.outbox.sending);
        let (mut done, mut last, mut failure) = (Vec::new(), Reply::default(), None);
        for (act, result) in acts.iter().zip(results) {
            match result {
                Ok(reply) => {
                    done.push(act.done());
                    last = reply;
                    if let Act::Propose(_, contract) = act {
                        self.drafts.remove(&contract.file);
                    }
                }
                Err(error) if error.may_have_happened() => {
                    self.session.outbox.in_doubt.push(act.clone());
                }
                Err(error) => failure = Some(sentence(error)),
            }
        }
        self.session.freshness.next_round(self.uptime);
        if let Some(dialog) = self.dialog_mut().filter(|it| it.phase == Phase::Sending) {
            if done.is_empty() && failure.is_some() {
                // What was typed stays, to be mended.
                (dialog.phase, dialog.complaint) = (Phase::Armed, failure);
                return;
            }
            self.overlay = None;
        }
        let (count, all) = (done.len(), acts.len());
        match (done.as_slice(), failure) {
            ([], None) => {}
            ([], Some(why)) => self.say(Tone::Danger, why),
            ([one], None) if all == 1 => {
                self.say(Tone::Good, format!("You {one}. {}", last.remark.unwrap_or_default()));
                self.pane_mut().marks.clear();
                self.session.trail.extend(last.sequel);
            }
            ([first, ..], None) if count == all => {
                self.pane_mut().marks.clear();
                self.say(Tone::Good, format!("You {first} and {} more.", count - 1));
            }
            (_, why) => {
                let why = why.unwrap_or_else(|| "The next one's reply was lost".into());
                self.say(Tone::Danger, format!("Only {count} of {all} were done. {why}"));
            }
        }
        self.look_up_lost_replies();
    }

    pub(super) fn look_up_lost_replies(&mut self) {
        let Some(me) = self.overview().map(|overview| overview.me.id.clone()) else { return };
        let outbox = &mut self.session.outbox;
        if !outbox.in_doubt.is_empty() && !std::mem::replace(&mut outbox.looking, true) {
            self.effects.push(Effect::Read(Query::LookUp(outbox.in_doubt.clone(), me)));
        }
    }

    pub(super) fn looked_up(&mut self, found: Result<Vec<bool>>) {
        self.session.outbox.looking = false;
        let Ok(found) = found else { return };
        for (act, recorded) in std::mem::take(&mut self.session.outbox.in_doubt).iter().zip(found) {
            let token = if matches!(act, Act::Delegate(_)) { TOKEN_LOST } else { "" };
            let act = act.done();
            if recorded {
                let message = format!("You {act}: the reply was lost, but it is on record.{token}");
                self.say(Tone::Good, message);
            } else {
                let message =
                    format!("The reply was lost, and so far nothing records that you {act}.");
                self.say(Tone::Warning, message);
            }
        }
    }
}
