//! Which totals of a cap a call counts toward.

use std::collections::BTreeMap;

use super::keyed::{Scope, as_id, each};
use super::{Evaluated, Resource, Rules, Variables};
use crate::model::fold::fold_id;
use crate::model::money::Money;

impl Rules {
    /// For the cap at `place`: each value of its `per`, with the part of the amount that falls to
    /// it. Spellings of one id are one value. Where the amount cannot be split, each gets all of it.
    pub fn cap_shares(
        &self,
        place: usize,
        facts: Variables<'_>,
        seen: &[Resource],
    ) -> Evaluated<BTreeMap<Option<String>, Option<Money>>> {
        let Some(Some(per)) = self.caps.get(place) else {
            return Ok([(None, facts.amount)].into());
        };
        let keys =
            |scope| per.read(scope, |all| each(all, |one| Ok(fold_id(as_id(one)?.text.raw()))));
        if seen.is_empty() {
            let keys = keys(Scope::of(facts))?;
            return Ok(keys.into_iter().map(|key| (Some(key), facts.amount)).collect());
        }
        let mut places = BTreeMap::<String, Vec<usize>>::new();
        for (at, resource) in seen.iter().enumerate() {
            for key in keys(Scope::on(facts, resource))? {
                places.entry(key).or_default().push(at);
            }
        }
        let share = |(key, mut places): (String, Vec<usize>)| {
            places.dedup();
            if places.len() == seen.len() {
                return Ok((Some(key), facts.amount));
            }
            let own: Vec<_> = places.into_iter().map(|at| seen[at].clone()).collect();
            Ok((Some(key), self.amount(facts, &own)?.map(|amounts| amounts.total)))
        };
        places.into_iter().map(share).collect()
    }
}
