//! A record, in one plain sentence.

use serde_json::Value;

use super::{Actor, LedgerEntry, RecordKind as Kind};
use crate::model::text::Text;

impl LedgerEntry {
    pub fn summary(&self) -> Text {
        let (it, data) = (self.subject.raw(), &self.data);
        let who = match &self.actor {
            Actor::User(name) => name.as_str(),
            Actor::Agent(name) => name.as_str(),
            Actor::Sayso => "Sayso",
        };
        let field = |path: &str| words(data.pointer(path).unwrap_or(&Value::Null));
        let after = |lead: &str, path: &str| led(lead, &field(path));
        let asked = || {
            let (on, amount) =
                (after(" on ", "/request/resources"), after(", ", "/request/amount"));
            format!("{who} called {}{on}{amount}", field("/request/tool"))
        };
        let signed = |key: &str| {
            let message = data["signed"]["message"].as_str().unwrap_or_default();
            words(&serde_json::from_str::<Value>(message).unwrap_or_default()[key])
        };
        let sentence = match self.kind {
            Kind::RegistryCreated => format!("The registry {it} was made"),
            Kind::RegistryRekeyed => format!("{who} replaced the registry's key"),
            Kind::ProviderLoggedIn => {
                format!("{who} logged in to {it}{}", after(" as ", "/account"))
            }
            Kind::ProviderLoggedOut => format!("{who} logged out of {it}"),
            Kind::PlanApplied => format!("{who} applied a folder of contracts and policy"),
            Kind::UserInvited => {
                format!("{who} invited {it} as {}{}", field("/roles"), after(" in ", "/groups"))
            }
            Kind::UserEnrolled => format!("{it} enrolled a signing key"),
            Kind::UserRekeyed => format!("{it} signed for a new key"),
            Kind::UserSignedOn => format!("{it} signed on, until {}", field("/until")),
            Kind::UserTokenReplaced => format!("{it} got a new token"),
            Kind::UserTokensEnded => format!("{it} ended their other tokens"),
            Kind::DelegationTokenReplaced => format!("{who} gave {it} a new token"),
            Kind::LoginsRefused => format!("Logins refused: {}", field("/count")),
            Kind::UserEdited => {
                format!("{who} made {it} {}{}", field("/roles"), after(" in ", "/groups"))
            }
            Kind::PolicyApplied => format!("{who} put a policy in force"),
            Kind::CapabilityProposed => {
                format!("{who} proposed {it}, version {}", field("/number"))
            }
            Kind::CapabilityQualified if data["receipt"]["passed"] != true => {
                format!("{it} failed its qualification")
            }
            Kind::CapabilityAdmitted => {
                format!("{who} admitted {it}, owned by {}", field("/owner"))
            }
            Kind::DriftSeen => {
                format!(
                    "{} drifted: {}, {}",
                    field("/capability"),
                    field("/cause"),
                    field("/class")
                )
            }
            Kind::DelegationIssued | Kind::DelegationAmended => format!(
                "{who} let {} act for {}{}{} until {}",
                field("/terms/agent"),
                field("/terms/user"),
                after(" in ", "/terms/tenant"),
                after(", up to ", "/terms/limit"),
                field("/terms/expires_at")
            ),
            Kind::StopPlaced => format!(
                "{who} stopped {}{}{}",
                field("/scope/kind"),
                after(" ", "/scope/name"),
                after(": ", "/reason")
            ),
            Kind::CallDenied => format!("{}: denied, {}", asked(), field("/reason")),
            Kind::CallHeld => format!("{}: held for {} to approve", asked(), field("/quorum")),
            Kind::CallAuthorized => format!(
                "{}: allowed{}{}",
                asked(),
                after(" on the word of ", "/approvers"),
                after(" under ", "/grant")
            ),
            Kind::ApprovalSigned => format!(
                "{who} approved {it} until {}{}",
                signed("expires_at"),
                led(": ", &signed("reason"))
            ),
            Kind::CallOffered => format!(
                "{who} offered {} in place of {it}",
                data["offer"].as_str().unwrap_or_default()
            ),
            Kind::DenialSigned => format!("{who} denied {it}{}", led(": ", &signed("reason"))),
            Kind::CallEnded => format!("Never sent: {}, {}", field("/state"), field("/reason")),
            Kind::CallFinished => format!("The outcome: {}", field("/state")),
            Kind::CallRepeated => format!("{who} repeated {it}, and was answered from the record"),
            Kind::CallSettled => {
                let verdict = if data["happened"] == true { "happened" } else { "not happened" };
                format!("{who} settled {it} as {verdict}{}", after(": ", "/reason"))
            }
            Kind::EffectObserved => format!(
                "The effect: {}; the provider reported {}",
                field("/state"),
                field("/reported")
            ),
            Kind::GrantIssued => format!(
                "{} granted {} calls of {}{}",
                field("/grant/signers"),
                field("/grant/uses"),
                field("/grant/capability"),
                after(", in all ", "/grant/total")
            ),
            Kind::IncidentOpened => {
                format!("An incident{}: {}", after(" on ", "/call"), field("/cause"))
            }
            Kind::RegistryRestored => {
                format!("The store was restored{}", after("; it had reached record ", "/lost/seq"))
            }
            Kind::LookupAuthorized => format!(
                "{who} looked up {} through {} for {}",
                field("/resources"),
                field("/through"),
                if data["call"].is_null() { "a dry run".to_owned() } else { field("/capability") }
            ),
            Kind::CallsRefused => {
                format!("More calls refused under {}: {}", field("/delegation"), field("/count"))
            }
            Kind::CallAnsweredLate => format!("A late answer: {}", field("/state")),
            Kind::TokensRefused => format!("Requests with unknown tokens: {}", field("/count")),
            Kind::Checkpoint => format!("Sayso signed the ledger up to record {}", field("/seq")),
            Kind::LedgerExported => format!("{who} exported the ledger with its payloads"),
            Kind::PayloadsErased => {
                format!("{who} erased the payloads of calls: {}", field("/calls"))
            }
            // The other kinds are named THING.VERB.
            kind => {
                let verb = kind.as_str().rsplit('.').next().unwrap_or_default().replace('-', " ");
                format!("{it}: {verb} by {who}{}", after(": ", "/reason"))
            }
        };
        sentence.into()
    }
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

fn led(lead: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{lead}{text}") }
}
