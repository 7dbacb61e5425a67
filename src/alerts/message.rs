//! A delivery in the words of each kind of receiver.

use serde_json::{Value, json};

use super::receiver::Dialect;
use crate::api::About;
use crate::model::alert::{Delivery, Topic};
use crate::model::text::Text;

/// With the command after it, this keeps within PagerDuty's 1024 and Slack's 3000 in any script.
const HEADLINE_CHARS: usize = 240;

pub fn body(dialect: &Dialect, delivery: &Delivery, about: &About) -> Value {
    match dialect {
        Dialect::Json { .. } => webhook(delivery, about),
        Dialect::Slack => slack(delivery, about),
        Dialect::PagerDuty { routing_key } => pagerduty(delivery, about, routing_key.expose()),
    }
}

fn command(delivery: &Delivery) -> String {
    format!("sayso open {}", delivery.alert.subject)
}

fn headline(delivery: &Delivery) -> String {
    Text::clipped(&delivery.alert.summary.to_string(), HEADLINE_CHARS).raw().to_owned()
}

/// What a page and the message that resolves it have in common.
fn page_id(delivery: &Delivery) -> &str {
    delivery.resolves.as_ref().map_or(&delivery.id, |end| &end.page).as_str()
}

fn details(delivery: &Delivery, about: &About) -> Value {
    let alert = &delivery.alert;
    json!({
        "id": alert.subject,
        "page": page_id(delivery),
        "summary": alert.summary.to_string(),
        "command": command(delivery),
        "call": alert.call,
        "capability": alert.capability,
        "owner": alert.owner,
        "decide_by": alert.decide_by,
        "outcome": delivery.resolves.as_ref().map(|end| &end.outcome),
        "registry": about.registry,
        "environment": about.environment,
    })
}

fn webhook(delivery: &Delivery, about: &About) -> Value {
    let (step, at) = match delivery.resolves {
        None => ("opened", delivery.alert.raised_at),
        Some(_) => ("resolved", delivery.created_at),
    };
    let kind = format!("{}.{step}", delivery.alert.topic);
    json!({"type": kind, "timestamp": at, "data": details(delivery, about)})
}

/// Names are outside text, so they go only where Slack reads no markup, mention or link.
fn slack(delivery: &Delivery, about: &About) -> Value {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let alert = &delivery.alert;
    let headline = escape(&match &delivery.resolves {
        None => headline(delivery),
        Some(end) => format!("Resolved ({}): {}", end.outcome, headline(delivery)),
    });
    let until = alert.decide_by.filter(|_| delivery.resolves.is_none());
    let until = until.map(|at| format!(", until {at}")).unwrap_or_default();
    let context = escape(&format!("{}, for {}{until}", about.environment, alert.owner));
    let code =
        json!({"type": "mrkdwn", "text": format!("`{}`", command(delivery)), "verbatim": true});
    json!({
        "text": format!("{headline} {}", command(delivery)),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [
            {"type": "section", "text": plain(&headline)},
            {"type": "section", "text": code},
            {"type": "context", "elements": [plain(&context)]},
        ],
    })
}

fn pagerduty(delivery: &Delivery, about: &About, routing_key: &str) -> Value {
    let (alert, key) = (&delivery.alert, page_id(delivery));
    if delivery.resolves.is_some() {
        return json!({"routing_key": routing_key, "event_action": "resolve", "dedup_key": key});
    }
    json!({
        "routing_key": routing_key,
        "event_action": "trigger",
        "dedup_key": key,
        "client": "Sayso",
        "payload": {
            "summary": format!("{} {}", headline(delivery), command(delivery)),
            "source": format!("sayso {}", about.environment),
            "severity": if alert.topic == Topic::Incident { "critical" } else { "error" },
            "timestamp": alert.raised_at,
            "component": alert.capability,
            "group": alert.owner,
            "class": alert.topic,
            "custom_details": details(delivery, about),
        },
    })
}
