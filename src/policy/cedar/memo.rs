//! Rulings that have been worked out already. Cedar gives the same answer to the same request, and
//! most calls differ only in what no policy reads.

use std::collections::HashMap;
use std::sync::Mutex;

use super::request::Needs;
use super::{PolicyError, Question, Ruling};
use crate::model::sync::lock;

/// Past this many rulings for one set of policies, all of them are forgotten.
const MOST_RULINGS: usize = 1024;
const LONGEST_KEY: usize = 1024;

/// By all that the policies read of a question.
#[derive(Debug, Default)]
pub struct Memo(Mutex<HashMap<Vec<u8>, Ruling>>);

impl Memo {
    pub fn recall_or(
        &self,
        question: &Question<'_>,
        needs: Needs,
        decide: impl FnOnce() -> Result<Ruling, PolicyError>,
    ) -> Result<Ruling, PolicyError> {
        let Some(key) = needs.all_read_of(question).filter(|key| key.len() <= LONGEST_KEY) else {
            return decide();
        };
        if let Some(known) = lock(&self.0).get(&key) {
            return Ok(known.clone());
        }
        let ruling = decide()?;
        let mut rulings = lock(&self.0);
        if rulings.len() >= MOST_RULINGS {
            rulings.clear();
        }
        rulings.insert(key, ruling.clone());
        Ok(ruling)
    }
}
