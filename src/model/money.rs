//! Exact amounts of one currency. Nothing here converts between currencies.

use std::fmt;
use std::str::FromStr;

use rust_decimal::Decimal;

/// An ISO 4217 currency that has a minor unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Currency {
    code: &'static str,
    decimals: u32,
}

impl Currency {
    pub fn code(self) -> &'static str {
        self.code
    }
}

impl FromStr for Currency {
    type Err = String;
    fn from_str(code: &str) -> Result<Self, String> {
        iso_currency::Currency::from_code(&code.trim().to_ascii_uppercase())
            .and_then(|known| Some(Self { code: known.code(), decimals: known.exponent()?.into() }))
            .ok_or_else(|| format!("{code:?} is not an ISO 4217 currency such as USD"))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.code)
    }
}

keywords! {
    /// Whether a number counts cents or dollars.
    Unit {
        Minor = "minor",
        Major = "major",
    }
}

/// A whole, non-negative number of a currency's minor units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Money {
    pub minor: i64,
    pub currency: Currency,
}

impl Money {
    pub fn new(value: Decimal, unit: Unit, currency: Currency) -> Result<Self, String> {
        let scale = match unit {
            Unit::Minor => 1,
            Unit::Major => 10_i64.pow(currency.decimals),
        };
        let too_large = || format!("{value} is too large an amount");
        let minor = value.checked_mul(scale.into()).ok_or_else(too_large)?;
        if minor < Decimal::ZERO {
            return Err(format!("{value} is a negative amount"));
        }
        if !minor.fract().is_zero() {
            return Err(format!("{value} is more precise than the minor unit of {currency}"));
        }
        Ok(Self { minor: minor.try_into().map_err(|_| too_large())?, currency })
    }

    /// Whether this, on top of `already` minor units, stays within a `ceiling` of the same currency.
    pub fn fits(self, already: i64, ceiling: Self) -> bool {
        self.currency == ceiling.currency
            && self.minor.checked_add(already).is_some_and(|sum| sum <= ceiling.minor)
    }

    pub fn major(self) -> Decimal {
        Decimal::new(self.minor, self.currency.decimals)
    }

    pub fn with_minor(self, minor: i64) -> Self {
        Self { minor, ..self }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} {}", self.major(), self.currency))
    }
}

impl FromStr for Money {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let is_padding = |c: char| c.is_alphabetic() || c.is_whitespace();
        let code: String = text.chars().filter(|c| c.is_alphabetic()).collect();
        let number = text.trim_matches(is_padding);
        if number.contains(',') {
            return Err(format!(
                "the comma in {text:?} is ambiguous: write a point for decimals and no separators"
            ));
        }
        match Decimal::from_str_exact(number) {
            Ok(value) if !code.is_empty() => Self::new(value, Unit::Major, code.parse()?),
            _ => Err(format!("{text:?} is not an amount and a currency, such as \"100.00 USD\"")),
        }
    }
}

as_string!(Money, "An exact amount and its ISO 4217 currency, such as 100.00 USD");

#[cfg(test)]
mod tests {
    use super::*;

    fn money(text: &str) -> Money {
        text.parse().unwrap()
    }

    #[test]
    fn minor_units_follow_the_currency() {
        for (text, minor, shown) in [
            ("100 usd", 10_000, "100.00 USD"),
            ("USD 0.1", 10, "0.10 USD"),
            ("500JPY", 500, "500 JPY"),
            ("1.234 KWD", 1234, "1.234 KWD"),
        ] {
            assert_eq!((money(text).minor, money(text).to_string().as_str()), (minor, shown));
        }
    }

    #[test]
    fn doubtful_amounts_are_refused() {
        for text in ["1,000 USD", "0.001 USD", "1.5 JPY", "-1 USD", "$5", "5", "5 XYZ", "1e3 USD"] {
            assert!(text.parse::<Money>().is_err(), "{text}");
        }
    }

    #[test]
    fn nothing_fits_under_another_currency() {
        assert!(money("40 USD").fits(6000, money("100 USD")));
        assert!(!money("40.01 USD").fits(6000, money("100 USD")));
        assert!(!money("1 EUR").fits(0, money("100 USD")));
        assert!(!money("1 USD").fits(i64::MAX, money("100 USD")));
    }
}
