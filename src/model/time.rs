//! Instants, lengths of time, and the clock that everything else is handed.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};

/// The source of "now". Expiry reads nothing else, so a test can move time.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// How much time passed between two moments, whatever `now` was set to meanwhile.
    fn between(
        &self,
        earlier: std::time::Instant,
        later: std::time::Instant,
    ) -> std::time::Duration {
        later.saturating_duration_since(earlier)
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp(Utc::now().timestamp_millis())
    }
}

/// An instant, to the millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }

    /// The time from `earlier` to this instant; zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0))
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl FromStr for Timestamp {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        DateTime::parse_from_rfc3339(text.trim())
            .map(|at| Self(at.timestamp_millis()))
            .map_err(|_| format!("{text:?} is not a time such as 2027-01-31T09:00:00Z"))
    }
}

as_string!(Timestamp, "An RFC 3339 time");

/// A length of time, as people write it: `15m`, `2 hours`, `1h 30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

const UNITS: [(&str, i64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Span {
    pub const ZERO: Self = Self(0);
    const LONGEST: Self = Self::days(36_525);

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self::seconds(minutes * 60)
    }

    pub const fn days(days: i64) -> Self {
        Self::minutes(days * 24 * 60)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.unsigned_abs())
    }

    /// The two largest units, down to seconds: for ages and countdowns.
    pub fn rough(self) -> String {
        let whole = Self(self.0 / 1000 * 1000).to_string();
        whole.split(' ').take(2).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0;
        let mut parts = Vec::new();
        for (unit, size) in UNITS {
            if left >= size {
                parts.push(format!("{}{unit}", left / size));
                left %= size;
            }
        }
        f.pad(&if parts.is_empty() { "0s".into() } else { parts.join(" ") })
    }
}

impl FromStr for Span {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!("{text:?} is ambiguous: write \"min\" or \"months\" for M"));
        }
        let duration = humantime::parse_duration(&text.trim().to_lowercase())
            .map_err(|_| format!("{text:?} is not a length of time such as 30s, 15m, 8h or 7d"))?;
        i64::try_from(duration.as_millis())
            .ok()
            .map(Self)
            .filter(|span| *span <= Self::LONGEST)
            .ok_or_else(|| format!("{text:?} is longer than 100 years"))
    }
}

as_string!(Span, "A length of time, such as 15m or 2 hours");

/// A time zone of the IANA database, such as `Europe/Paris`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Zone(chrono_tz::Tz);

impl Zone {
    pub fn local(self, at: Timestamp) -> DateTime<chrono_tz::Tz> {
        at.utc().with_timezone(&self.0)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl FromStr for Zone {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().replace(' ', "_");
        let known = chrono_tz::TZ_VARIANTS.iter().find(|it| it.name().eq_ignore_ascii_case(&name));
        known.copied().map(Self).ok_or_else(|| "is not a time zone such as \"Europe/Paris\"".into())
    }
}

as_string!(Zone, "An IANA time zone, such as Europe/Paris");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_as_people_type_them() {
        for text in ["2h", "2 hours", " 2 Hours ", "2H", "1h 60m", "120 min"] {
            assert_eq!(text.parse(), Ok(Span::minutes(120)), "{text}");
        }
        assert!("15M".parse::<Span>().unwrap_err().contains("ambiguous"));
        for text in ["", "15", "-1h", "soon", "9999999 years"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn spans_survive_printing() {
        for span in [Span::ZERO, Span(1500), Span::days(90), Span(90_061_001)] {
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    }
}
