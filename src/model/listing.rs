//! Asking for a list, and one page of it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, Ref, RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::call::CallState;
use super::ids::{AgentName, CapabilityId, DelegationId, Tenant};
use super::text::Text;
use super::time::Timestamp;

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Absent on the last.
    pub next: Option<String>,
}

// Derived, every page would have one name, and none would describe its items.
impl<T: ToSchema> ToSchema for Page<T> {
    fn name() -> Cow<'static, str> {
        format!("Page_{}", T::name()).into()
    }

    fn schemas(all: &mut Vec<(String, RefOr<Schema>)>) {
        all.push((T::name().into(), T::schema()));
        T::schemas(all);
    }
}

impl<T: ToSchema> PartialSchema for Page<T> {
    fn schema() -> RefOr<Schema> {
        let items = ArrayBuilder::new().items(Ref::from_schema_name(T::name()));
        let page = ObjectBuilder::new().property("items", items).required("items");
        let about = "Pass `next` as `cursor` for the next page. It is null on the last.";
        page.property("next", Option::<String>::schema()).description(Some(about)).into()
    }
}

/// What every paged list takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Items a page: 100 unless given, 1000 at most.
    pub limit: Option<usize>,
    /// Include what no longer needs anybody or is no longer in force.
    #[serde(default)]
    pub all: bool,
    /// Words that must all be in an item, in any letter case.
    pub search: Option<String>,
    /// Turn the list's order around.
    #[serde(default)]
    pub reverse: bool,
}

impl Listing {
    pub fn largest() -> Self {
        Self { limit: Some(usize::MAX), ..Self::default() }
    }

    pub fn size(&self) -> usize {
        self.limit.unwrap_or(100).clamp(1, 1000)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CallFilter {
    pub agent: Option<AgentName>,
    pub tenant: Option<Tenant>,
    pub capability: Option<CapabilityId>,
    pub delegation: Option<DelegationId>,
    pub state: Option<CallState>,
    pub since: Option<Timestamp>,
    /// Only those made before this.
    pub until: Option<Timestamp>,
    /// Only those that were put to a person.
    #[serde(default)]
    pub held: bool,
    /// Only those that this rule put to a person.
    pub rule: Option<Text>,
}

impl<T> Page<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(change).collect(), next: self.next }
    }

    /// One page of a list that is held in memory. `key` orders it, and `words` is what is searched.
    pub fn of(
        items: impl IntoIterator<Item = T>,
        listing: &Listing,
        key: impl Fn(&T) -> String,
        words: impl Fn(&T) -> String,
    ) -> Self {
        let search = listing.search.as_deref().unwrap_or_default().to_lowercase();
        let found = |item: &T| {
            let text = words(item).to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
        };
        let beyond = |key: &String| match &listing.cursor {
            Some(cursor) if listing.reverse => key < cursor,
            Some(cursor) => key > cursor,
            None => true,
        };
        let keyed = items.into_iter().filter(found).map(|item| (key(&item), item));
        let mut keyed: Vec<_> = keyed.filter(|(key, _)| beyond(key)).collect();
        keyed.sort_by(|a, b| if listing.reverse { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
        let more = keyed.len() > listing.size();
        keyed.truncate(listing.size());
        let next = keyed.last().filter(|_| more).map(|(key, _)| key.clone());
        Self { items: keyed.into_iter().map(|(_, item)| item).collect(), next }
    }
}
