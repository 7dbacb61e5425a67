//! Boilerplate for values that travel as one string.

/// Reads a string as a value. It has what to tell of the value, and how to parse one.
pub(crate) struct Parsing<T>(pub &'static str, pub fn(&str) -> Result<T, String>);

impl<T> serde::de::Visitor<'_> for Parsing<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a string in quotes ({})", self.0.trim_end_matches('.'))
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}

/// Serde and OpenAPI for a type with `Display` and `FromStr`.
macro_rules! as_string {
    ($name:ident, $about:expr) => {
        as_string!($name, $about, None::<Vec<&str>>);
    };
    ($name:ident, $about:expr, $values:expr) => {
        as_string!($name, $about, $values, |value, to| to.collect_str(value));
    };
    // With a quicker way to write it than `Display`, for what is in every record.
    ($name:ident, $about:expr, $values:expr, |$value:ident, $to:ident| $write:expr) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, $to: S) -> Result<S::Ok, S::Error> {
                let $value = self;
                $write
            }
        }
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str($crate::model::macros::Parsing($about, str::parse))
            }
        }
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($about))
                    .enum_values($values)
                    .into()
            }
        }
        impl utoipa::ToSchema for $name {}
    };
}

/// An enum of fixed words. They are stored and scripted against, so none may ever change.
macro_rules! keywords {
    ($(#[doc = $doc:literal])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$meta])* $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(word: &str) -> Result<Self, String> {
                Self::ALL
                    .iter()
                    .copied()
                    .find(|known| known.as_str().eq_ignore_ascii_case(word.trim()))
                    .ok_or_else(|| format!("{word:?} is not one of: {}", [$($word),+].join(", ")))
            }
        }
        as_string!($name, concat!($($doc),*).trim(), Some([$($word),+]), |word, to| to.serialize_str(word.as_str()));
    };
}
