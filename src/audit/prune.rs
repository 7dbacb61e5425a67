//! Erasing payloads, on an admin's word or as `[retention]` says. The ledger has only their salted
//! digests, so it stays as it is.
//!
//! What to erase is found by reading. Each transaction then erases a few megabytes, so that calls
//! and stops do not wait behind it.

use std::collections::BTreeSet;

use tokio_util::sync::CancellationToken;

use super::Audit;
use crate::api::{Erasure, Prune, Pruned};
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallStatus, Part};
use crate::model::ids::CallId;
use crate::model::problem::{Outcome, Problem};
use crate::model::retention::{Keep, Retention};
use crate::model::signature::Signed;
use crate::model::time::{Span, Timestamp};
use crate::refuse;
use crate::store::{Setting, StoredPayloads};

const BYTES_A_STEP: u64 = 2 << 20;
const READ_RESULTS: &[Part] = &[Part::Result, Part::Before];
/// A call gets its id before it is stored, so one this recent may yet appear behind the cursor.
const SETTLING: Span = Span::minutes(5);

/// The calls that one transaction erases.
#[derive(Default)]
struct Step {
    calls: Vec<CallId>,
    /// What it comes to. `next` is where to go on from.
    counts: Pruned,
    /// The last call that was looked at, if all up to it are over and settled.
    done_through: Option<CallId>,
}

impl Audit {
    /// `signed` has the time of signing. A dry run needs none.
    pub async fn prune(
        &self,
        prune: Prune,
        signed: Option<(Signed, Timestamp)>,
    ) -> Outcome<Pruned> {
        let Prune { erase, dry_run, cursor } = prune;
        let step = match &erase {
            // A signature erases nothing that came after it.
            Erasure::Before(time) => {
                let before = signed.as_ref().map_or(*time, |(_, at)| *at.min(time));
                self.plan_step(cursor.as_ref(), before, Part::ALL, |_| true).await?
            }
            Erasure::Call(id) => self.plan_call(id).await?,
        };
        let Some((signed, _)) = signed.filter(|_| !dry_run) else { return Ok(step.counts) };
        let pruned = self.erase(step, Part::ALL, Some(signed)).await?;
        if pruned.next.is_none() {
            self.store.read().await?.empty_log().await?;
        }
        Ok(pruned)
    }

    /// Erases all that is past its time, unless the server is `stopping` before that is done.
    pub async fn apply_retention(
        &self,
        retention: Retention,
        stopping: &CancellationToken,
    ) -> Outcome<()> {
        let floor: Option<CallId> =
            self.store.read().await?.setting(Setting::RetentionFloor).await?;
        if let Keep::For(span) = retention.payloads {
            let mut cursor = floor.clone();
            loop {
                let step =
                    self.plan_step(cursor.as_ref(), self.store.now() - span, Part::ALL, |_| true);
                cursor = self.erase(step.await?, Part::ALL, None).await?.next;
                if cursor.is_none() || stopping.is_cancelled() {
                    break;
                }
            }
        }
        match retention.read_results {
            Keep::For(span) => {
                self.erase_read_results(floor, self.store.now() - span, stopping).await
            }
            Keep::Forever => Ok(()),
        }
    }

    /// The arguments of these reads stay, so it notes how far it has come.
    async fn erase_read_results(
        &self,
        floor: Option<CallId>,
        before: Timestamp,
        stopping: &CancellationToken,
    ) -> Outcome<()> {
        let noted = self.store.read().await?.setting(Setting::ReadResultsErased).await?;
        let (mut cursor, mut is_unbroken) = (floor.max(noted), true);
        loop {
            let is_plain_read = |call: &Call| call.is_read() && call.hold.is_none();
            let mut step =
                self.plan_step(cursor.as_ref(), before, READ_RESULTS, is_plain_read).await?;
            let done_through = step.done_through.take().filter(|_| is_unbroken);
            cursor = self.erase(step, READ_RESULTS, None).await?.next;
            if let Some(id) = &done_through {
                let mut tx = self.store.begin_unhurried().await?;
                tx.put_setting(Setting::ReadResultsErased, id).await?;
                tx.mark_routine();
                tx.commit().await?;
            }
            if cursor.is_none() || stopping.is_cancelled() {
                return Ok(());
            }
            is_unbroken = done_through == cursor;
        }
    }

    async fn plan_step(
        &self,
        after: Option<&CallId>,
        before: Timestamp,
        parts: &[Part],
        applies: impl Fn(&Call) -> bool,
    ) -> Outcome<Step> {
        let mut db = self.store.read().await?;
        let page = db.calls_with_payloads(after).await?;
        let in_question = db.calls_under_open_incidents().await?;
        let (mut step, mut bytes, mut is_unbroken) = (Step::default(), 0, true);
        let settled_before = self.store.now() - SETTLING;
        for StoredPayloads { call, sizes } in page {
            if call.created_at >= before {
                step.counts.next = None;
                break;
            }
            let sizes: Vec<_> = sizes.iter().filter(|(part, _)| parts.contains(part)).collect();
            let size: u64 = sizes.iter().map(|(_, size)| size).sum();
            if bytes > 0 && bytes + size > BYTES_A_STEP {
                break;
            }
            is_unbroken &= call.created_at < settled_before;
            if applies(&call) && is_needed(&call, &in_question) {
                step.counts.kept += 1;
                is_unbroken &= call.due_at().is_none();
            } else if applies(&call) && !sizes.is_empty() {
                bytes += size;
                step.counts.calls += 1;
                step.counts.payloads += sizes.len() as u64;
                step.calls.push(call.id.clone());
            }
            if is_unbroken {
                step.done_through = Some(call.id.clone());
            }
            step.counts.next = Some(call.id);
        }
        Ok(step)
    }

    async fn plan_call(&self, id: &CallId) -> Outcome<Step> {
        let mut db = self.store.read().await?;
        let call = db.call(id).await?.ok_or_else(|| Problem::not_found("call", id))?;
        if is_needed(&call, &db.calls_under_open_incidents().await?) {
            refuse!(Conflict, "{id} is not finished, is in doubt or has an open incident");
        }
        let payloads =
            db.payloads_of(vec![call]).await?.iter().map(|it| it.sizes.len() as u64).sum();
        let counts = Pruned { calls: u64::from(payloads > 0), payloads, ..Pruned::default() };
        Ok(Step { calls: vec![id.clone()], counts, done_through: None })
    }

    /// Without a signature, it is Sayso's own act.
    async fn erase(&self, step: Step, parts: &[Part], signed: Option<Signed>) -> Outcome<Pruned> {
        let mut pruned = Pruned { calls: 0, payloads: 0, ..step.counts };
        if step.calls.is_empty() {
            return Ok(pruned);
        }
        let mut tx = self.store.begin().await?;
        let in_question = tx.calls_under_open_incidents().await?;
        let mut calls = tx.calls_named(&step.calls).await?;
        calls.retain(|call| !is_needed(call, &in_question));
        let (Some(first), Some(last)) = (calls.first(), calls.last()) else { return Ok(pruned) };
        pruned.payloads = tx.erase_payloads(&calls, parts).await?;
        if pruned.payloads > 0 {
            pruned.calls = calls.len() as u64;
            let subject = if first.id == last.id { first.id.as_str() } else { "payloads" };
            let by = Actor::from(signed.as_ref().map(|signed| signed.by.clone()));
            let (first, last, calls, payloads) =
                (first.id.clone(), last.id.clone(), pruned.calls, pruned.payloads);
            tx.record(by, subject, Event::PayloadsErased { first, last, calls, payloads, signed });
            tx.commit().await?;
        }
        Ok(pruned)
    }
}

fn is_needed(call: &Call, in_question: &BTreeSet<CallId>) -> bool {
    call.due_at().is_some()
        || call.is_in_doubt()
        || call.is_unconfirmed_failure()
        || call.is_pending_success()
        || call.effect().is_some_and(|effect| effect.follow_until.is_some())
        || in_question.contains(&call.id)
}
