//! Keeping up with the registry. A pulse says only "read again", so none can be missed.

use std::time::Duration;

use super::pane::View;
use super::remote::Round;
use super::{Effect, Fetched, Query, State, Viewer};
use crate::api::{Overview, Pulse};
use crate::cards::Tone;
use crate::client::Error;
use crate::console::dialog::Phase;
use crate::console::screens::{List, Target};
use crate::model::listing::CallFilter;

/// A busy registry is read no more often than this.
const PACE: Duration = Duration::from_millis(50);
/// The server pulses at least every two seconds.
const SILENCE: Duration = Duration::from_secs(5);
/// How often all is read regardless, since time alone changes some of it.
const RESYNC: Duration = Duration::from_secs(60);

/// The least pause between two readings of a report, or of a whole long list.
const SLOW_PACE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Connection {
    #[default]
    Connecting,
    Live,
    Lost(String),
}

#[derive(Default)]
pub(super) struct Freshness {
    pub round: Round,
    /// The first round of this connection. What is older may have missed a change.
    pub trusted_from: Round,
    round_at: Duration,
    /// The round that costly lists are read for, and when the last of them came.
    slow: (Round, Duration),
    pulse: Pulse,
    heard_at: Duration,
    behind: bool,
}

impl Freshness {
    pub fn next_tick(&self) -> Option<Duration> {
        self.behind.then(|| self.round_at + PACE)
    }

    pub fn next_round(&mut self, now: Duration) {
        (self.round, self.round_at, self.behind) = (self.round + 1, now, false);
    }
}

impl State {
    /// Why what is on screen cannot be relied on.
    pub fn staleness(&self) -> Option<String> {
        match &self.session.connection {
            Connection::Connecting => Some("connecting".into()),
            Connection::Lost(why) => Some(why.clone()),
            Connection::Live => {
                let error = self.session.overview.error(&()).or_else(|| self.pane()?.error());
                error
                    .filter(|it| it.may_have_happened() || matches!(it, Error::NotSent(_)))
                    .or(self.session.overview.error(&()))
                    .map(ToString::to_string)
            }
        }
    }

    /// How long ago the server was last heard.
    pub fn silence(&self) -> Duration {
        self.uptime.saturating_sub(self.session.freshness.heard_at)
    }

    /// Whether the card on screen was read over the present connection.
    pub(super) fn card_is_fresh(&self) -> bool {
        let since = self.session.freshness.trusted_from;
        self.session.overview.is_fresh(&(), since)
            && match self.target() {
                Some(Target::Remote(subject)) => self.session.card.is_fresh(&subject, since),
                _ => self.pane().is_some_and(|pane| pane.is_fresh(since)),
            }
    }

    pub(super) fn pulse(&mut self, pulse: Pulse) {
        if self.session.connection != Connection::Live {
            self.session.connection = Connection::Live;
            self.start_afresh();
        } else {
            let seen = self.session.freshness.pulse;
            let traffic = self.list.follows_traffic() && pulse.seq != seen.seq;
            self.session.freshness.behind |= traffic || pulse.revision != seen.revision;
        }
        (self.session.freshness.pulse, self.session.freshness.heard_at) = (pulse, self.uptime);
        self.session.overview.retry_if_failed();
        self.session.card.retry_if_failed();
        self.pane_mut().page.retry_if_failed();
        self.look_up_lost_replies();
    }

    pub(super) fn disconnected(&mut self, error: &Error) {
        self.session.connection = Connection::Lost(error.to_string());
        if self.awaits_dialog() {
            self.refuse_dialog("The connection was lost.".into());
        }
        (self.session.early, self.session.gathering) = (None, None);
    }

    pub(super) fn witnessed(&mut self, alarm: Option<String>) {
        if alarm.is_some() && self.session.alarm.is_none() && self.settings.bell {
            self.effects.push(Effect::Bell);
        }
        self.session.alarm = alarm;
    }

    /// Trusts nothing that was read before now.
    pub(super) fn start_afresh(&mut self) {
        let session = &mut self.session;
        session.freshness.next_round(self.uptime);
        session.freshness.trusted_from = session.freshness.round;
        session.overview.abandon();
        session.card.abandon();
        session.panes.values_mut().for_each(|pane| pane.page.abandon());
        session.outbox.looking = false;
        self.effects.push(Effect::AbandonReads);
        self.effects.extend(session.is_verifying.then_some(Effect::Read(Query::Verify)));
        if session.gathering.take().is_some() {
            self.refuse_dialog("The connection was made anew; try again.".into());
        }
        if let Some(Phase::Waiting { since }) = self.dialog().map(|dialog| dialog.phase) {
            self.previewed(
                since,
                Err(Error::Lost("the connection was made anew; try again".into())),
            );
        }
    }

    pub(super) fn tick(&mut self) {
        if self.session.connection == Connection::Live && self.silence() > SILENCE {
            self.disconnected(&Error::Lost("the server has gone silent".into()));
        }
        let freshness = &mut self.session.freshness;
        freshness.behind |= self.uptime > freshness.round_at + RESYNC;
        self.tick_dialog();
    }

    pub(super) fn read_what_is_due(&mut self) {
        if self.session.freshness.next_tick().is_some_and(|due| due <= self.uptime) {
            self.session.freshness.next_round(self.uptime);
        }
        if self.session.connection != Connection::Live {
            return;
        }
        let view = self.pane_mut().view();
        if self.pane_mut().page.busy_with_other(&view).is_some_and(View::is_costly) {
            self.start_afresh();
        }
        let round = self.session.freshness.round;
        if self.session.overview.should_ask(&(), round) {
            self.effects.push(Effect::Read(Query::Overview));
        }
        self.read_list(view);
        if let Some(Target::Remote(subject)) = self.target()
            && self.session.card.should_ask(&subject, round)
        {
            self.effects.push(Effect::Read(Query::Card(subject)));
        }
    }

    fn read_list(&mut self, view: View) {
        let Freshness { round, trusted_from, slow, .. } = &mut self.session.freshness;
        if self.uptime >= slow.1 + SLOW_PACE || slow.0 < *trusted_from {
            slow.0 = *round;
        }
        let round = if view.is_costly() || self.list == List::Report { slow.0 } else { *round };
        let is_plain = !view.is_costly() && view.scope == CallFilter::default();
        let viewer = self.overview().filter(|_| !is_plain).map(|overview| Viewer {
            me: overview.me.clone(),
            now: self.now(),
            zone: self.settings.zone,
            preferences: self.preferences,
            keys: self.settings.keys.clone(),
        });
        if (is_plain || viewer.is_some()) && self.pane_mut().page.should_ask(&view, round) {
            self.effects.push(Effect::Read(match viewer {
                Some(viewer) => Query::Scan(self.list, Box::new(view), Box::new(viewer)),
                None => Query::List(self.list, view.listing),
            }));
        }
    }

    pub(super) fn answered(&mut self, answer: Fetched) {
        match answer {
            Fetched::Overview(overview) => {
                if let Ok(overview) = &overview {
                    self.announce_holds(overview);
                    self.session.overview_at = self.uptime;
                }
                self.session.overview.answer(overview);
            }
            Fetched::List(list, page) => {
                let pane = self.session.panes.entry(list).or_default();
                if pane.view().is_costly() || list == List::Report {
                    self.session.freshness.slow.1 = self.uptime;
                }
                pane.answer(page);
            }
            Fetched::Verified(verdict) => self.verified(verdict),
            Fetched::Card(card) => self.session.card.answer(card),
            Fetched::Batch(cards) => self.gathered(cards),
            Fetched::Preview(since, dialogs) => self.previewed(since, dialogs),
            Fetched::LookUp(found) => self.looked_up(found),
        }
        self.refilter();
    }

    /// A new hold is heard and counted. It moves nothing.
    fn announce_holds(&mut self, new: &Overview) {
        if self.overview().is_none_or(|old| new.newest_hold <= old.newest_hold) {
            return;
        }
        if self.settings.bell {
            self.effects.push(Effect::Bell);
        }
        if let Some(id) = new.newest_hold.as_ref().filter(|_| self.notice.is_none()) {
            self.say(Tone::Accent, format!("New request: {id}"));
        }
    }
}
