//! Who is looking and when: all that a card needs besides its item.

use chrono::{FixedOffset, Local, Offset, TimeZone};

use super::text::Medium;
use super::{Line, Tone};
use crate::model::ids::UserName;
use crate::model::time::{Span, Timestamp};
use crate::model::user::Remark;

pub struct Reader<'a> {
    pub user: Option<&'a UserName>,
    pub now: Timestamp,
    pub zone: Option<FixedOffset>,
    pub preferences: Preferences,
    pub medium: Medium,
}

/// How cards and times are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preferences {
    pub exact_times: bool,
    pub raw: bool,
    /// Whether a capability shows its schema and its TOML.
    pub sources: bool,
    pub unified: bool,
}

impl Reader<'_> {
    pub fn moment(&self, at: Timestamp) -> String {
        self.when(at) + &self.exactly(at)
    }

    /// The exact time in brackets, only in print, which may be read much later.
    pub fn exactly(&self, at: Timestamp) -> String {
        match self.medium {
            Medium::Screen => String::new(),
            Medium::Print => format!(" ({at})"),
        }
    }

    /// "3m ago" or "in 2h", or the exact time if the person asked for those.
    pub fn when(&self, at: Timestamp) -> String {
        if self.preferences.exact_times {
            self.local(at, "%Y-%m-%d %H:%M:%S %:z")
        } else if at > self.now + Span::seconds(1) {
            format!("in {}", largest_unit(at.since(self.now)))
        } else if self.now.since(at) < Span::seconds(1) {
            "just now".into()
        } else {
            format!("{} ago", largest_unit(self.now.since(at)))
        }
    }

    /// The time left, to the second once it matters.
    pub fn countdown(&self, until: Timestamp) -> Line {
        let left = until.since(self.now);
        match left {
            _ if self.preferences.exact_times => self.when(until).into(),
            Span::ZERO => Tone::Danger.of("time is up"),
            _ if left < Span::minutes(5) => Tone::Warning.of(format!("{} left", left.rough())),
            _ => format!("{} left", largest_unit(left)).into(),
        }
    }

    /// The local time of day, with the date unless it is today's.
    pub fn clock(&self, at: Timestamp) -> String {
        match self.local(at, "%F") == self.local(self.now, "%F") {
            _ if self.preferences.exact_times => self.local(at, "%F %T%.3f %:z"),
            true => self.local(at, "%T"),
            false => self.local(at, "%b %d %H:%M"),
        }
    }

    pub fn name(&self, user: &UserName) -> String {
        if Some(user) == self.user { format!("{user} (you)") } else { user.to_string() }
    }

    /// "by ana 3m ago: the reason".
    pub fn remark(&self, remark: &Remark) -> Line {
        let by = remark.by.as_ref().map_or("Sayso".into(), |user| self.name(user));
        let who = format!("by {by} {}", self.when(remark.at));
        Line::join([who.into(), (&remark.reason).into()], ": ")
    }

    fn local(&self, at: Timestamp, format: &str) -> String {
        let system = || Local.offset_from_utc_datetime(&at.utc().naive_utc()).fix();
        at.utc().with_timezone(&self.zone.unwrap_or_else(system)).format(format).to_string()
    }
}

/// Hours keep their minutes: "1h" is too rough for nearly two.
pub fn largest_unit(span: Span) -> String {
    let rough = span.rough();
    match rough.split_once(' ') {
        Some((first, second)) if !(first.ends_with('h') && second.ends_with('m')) => first.into(),
        _ => rough,
    }
}
