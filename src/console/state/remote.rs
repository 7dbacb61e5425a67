//! A value that is read from the registry, one request at a time.

use crate::client::{Error, Result};

/// Counts the times that the registry was known to have changed.
pub type Round = u64;

pub struct Remote<Q, T> {
    held: Option<(Q, Round, T)>,
    asked: Option<(Q, Round)>,
    busy: bool,
    failure: Option<(Q, Error)>,
}

impl<Q, T> Default for Remote<Q, T> {
    fn default() -> Self {
        Self { held: None, asked: None, busy: false, failure: None }
    }
}

impl<Q: Clone + PartialEq, T> Remote<Q, T> {
    /// Whether to send `query` now. Whatever is wanted meanwhile waits, and only the last is sent.
    pub fn should_ask(&mut self, query: &Q, round: Round) -> bool {
        let known = self.asked.as_ref().is_some_and(|it| it.0 == *query && it.1 == round);
        let ask = !self.busy && !known;
        if ask {
            (self.asked, self.busy) = (Some((query.clone(), round)), true);
        }
        ask
    }

    pub fn answer(&mut self, result: Result<T>) {
        let Some((query, round)) = self.asked.clone().filter(|_| self.busy) else {
            return;
        };
        self.busy = false;
        match result {
            Ok(value) => (self.held, self.failure) = (Some((query, round, value)), None),
            Err(error) => self.failure = Some((query, error)),
        }
    }

    /// The query under way, unless it is this one.
    pub fn busy_with_other(&self, query: &Q) -> Option<&Q> {
        self.asked.as_ref().map(|it| &it.0).filter(|asked| self.busy && *asked != query)
    }

    pub fn abandon(&mut self) {
        (self.asked, self.busy) = (None, false);
    }

    pub fn retry_if_failed(&mut self) {
        if self.failure.is_some() && !self.busy {
            self.asked = None;
        }
    }

    pub fn latest(&self) -> Option<&T> {
        self.held.as_ref().map(|it| &it.2)
    }

    pub fn get(&self, query: &Q) -> Option<&T> {
        self.held.as_ref().filter(|it| it.0 == *query).map(|it| &it.2)
    }

    pub fn error(&self, query: &Q) -> Option<&Error> {
        self.failure.as_ref().filter(|it| it.0 == *query).map(|it| &it.1)
    }

    /// Whether it was read in or after `round`, and no read of it has failed since.
    pub fn is_fresh(&self, query: &Q, round: Round) -> bool {
        self.error(query).is_none()
            && self.held.as_ref().is_some_and(|it| it.0 == *query && it.1 >= round)
    }
}
