//! What a page says of a hold, a drift item or an incident, and of how it ended.

use crate::model::alert::{Alert, Topic};
use crate::model::call::CallStatus;
use crate::model::drift::DriftCause;
use crate::model::incident::IncidentKind;
use crate::model::text::Text;
use crate::store::{Db, Stored, Waiting};

/// The alert, and the state that its subject is in. Its words come from names and fixed phrases:
/// a message, a reason or a resource's id could quote an argument.
pub async fn describe(db: &mut Db, waiting: &Waiting) -> Stored<Option<(Alert, Text)>> {
    let alert = |summary: String, capability| Alert {
        topic: waiting.topic,
        subject: waiting.subject.as_str().into(),
        summary: summary.into(),
        capability,
        owner: waiting.owner.clone(),
        call: None,
        raised_at: waiting.since,
        decide_by: None,
    };
    let id = &waiting.subject;
    match waiting.topic {
        Topic::Hold => {
            let Ok(id) = id.parse() else { return Ok(None) };
            Ok(db.call(&id).await?.and_then(|call| {
                let state = call.state();
                let (agent, capability) = (call.request.agent, call.request.capability?);
                let amount = call.request.amount.map(|it| format!(" of {it}")).unwrap_or_default();
                let summary = format!("Approval needed: {capability}{amount}, asked by {agent}.");
                let decide_by = call.hold.map(|hold| hold.decide_by);
                let alert =
                    Alert { call: Some(call.id), decide_by, ..alert(summary, Some(capability)) };
                Some((alert, state.as_str().into()))
            }))
        }
        Topic::Drift => {
            let Ok(id) = id.parse() else { return Ok(None) };
            Ok(db.drift(&id).await?.map(|drift| {
                let what = match drift.cause {
                    DriftCause::Definition => format!("its tool has changed ({})", drift.class),
                    DriftCause::Observer => format!("its observer has changed ({})", drift.class),
                    DriftCause::Missing => "its tool or observer is gone".into(),
                    DriftCause::Identity => "its provider is not the one that was admitted".into(),
                };
                let standing = if drift.suspends { "is suspended" } else { "still serves" };
                let summary = format!("Drift: {} {standing}; {what}.", drift.capability);
                (alert(summary, Some(drift.capability)), drift.state.as_str().into())
            }))
        }
        Topic::Incident => {
            let Ok(id) = id.parse() else { return Ok(None) };
            Ok(db.incident(&id).await?.map(|incident| {
                let (capability, call) = (incident.capability, incident.call);
                let trouble = trouble(incident.kind);
                let summary = match capability.as_ref().zip(call.as_ref()) {
                    Some((capability, call)) => {
                        format!("Incident on {capability}: {call} {trouble}.")
                    }
                    None => format!("Incident: {trouble}."),
                };
                let alert = Alert { call, ..alert(summary, capability) };
                (alert, incident.state.as_str().into())
            }))
        }
    }
}

fn trouble(kind: IncidentKind) -> &'static str {
    match kind {
        IncidentKind::Mismatch => "has an effect other than the one reported",
        IncidentKind::UnknownOutcome => "was sent, and its outcome is unknown",
        IncidentKind::UnreadableEffect => "was sent, and its effect cannot be read",
        IncidentKind::OverlappingEffects => "overlapped another write to its resource",
        IncidentKind::MissingContext => "was denied for want of context",
        IncidentKind::ReplayAfterRevocation => "was repeated after a revocation",
        IncidentKind::LateSend => "was answered after another server had taken it over",
        IncidentKind::Restore => {
            "the store was restored from an older copy, and all calls are stopped"
        }
        IncidentKind::NeedsLogin => "the login to a provider has lapsed",
        IncidentKind::Clock => "the clock has stepped back",
    }
}
