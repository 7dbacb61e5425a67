//! The path of a payment, each test judged by the sample shop's own database.

mod approvals;
mod authority;
mod costs;
mod effects;
mod explaining;
mod grants;
pub mod manual;
mod model;
mod money;
mod policy;
mod repeats;
mod revoked;
mod tenancy;
mod vanishing;

use sayso::demo::samples;
use sayso::model::ids::CallId;
use sayso::policy::cedar::DEFAULT_POLICY;

use crate::support::{Agent, Desk, Reply, refund};

const REFUND: &str = "refund_order";
const TWO_PERSON: &str = include_str!("../../../assets/policies/two-person.cedar");
const HARD_CEILING: &str = include_str!("../../../assets/policies/hard-ceiling.cedar");

/// The sample refund without its cases.
fn refund_contract() -> String {
    samples::refund().text.split("[[cases]]").next().unwrap().to_owned()
}

/// A desk with one capability: [`refund_contract`], as `edit` leaves it.
async fn desk_with(edit: impl FnOnce(&str) -> String) -> Desk {
    let desk = Desk::bare("").await;
    desk.admit(&edit(&refund_contract())).await;
    desk
}

/// Makes the refund contract believe its first reading.
fn impatient(contract: &str) -> String {
    swap(contract, "within = \"2s\"", "within = \"0s\"")
}

/// Like [`impatient`], and takes the shop's word that a refund failed.
fn trusting(contract: &str) -> String {
    format!("refused_when = \"text.contains('did not answer')\"\n{}", impatient(contract))
}

/// Replaces text that must be there.
#[track_caller]
fn swap(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} in {text}");
    text.replace(old, new)
}

fn default_policy_and(more: &str) -> String {
    format!("{DEFAULT_POLICY}\n{more}")
}

fn count(replies: &[Reply], status: &str) -> usize {
    replies.iter().filter(|reply| reply.status() == status).count()
}

/// Asks for a refund that must be held.
async fn held(bot: &Agent, order: &str, cents: i64) -> CallId {
    bot.call(REFUND, refund(order, cents)).await.is("held").id()
}

/// Asks for a refund that must be held, and has `ben` approve it.
async fn approved(desk: &Desk, bot: &Agent, order: &str, cents: i64) -> CallId {
    let id = held(bot, order, cents).await;
    desk.ben.approve(&id).await.unwrap();
    id
}

/// Asserts that the API refused, and named the cause.
#[track_caller]
fn refused<T: std::fmt::Debug>(answer: sayso::client::Result<T>, cause: &str) {
    let error = answer.unwrap_err().to_string();
    assert!(error.contains(cause), "no {cause:?} in: {error}");
}
