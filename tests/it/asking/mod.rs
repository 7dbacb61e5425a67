//! Asking rarely: grants with conditions, previews, profiles and targets.

mod grants;
mod policy;
mod profiles;
mod targets;

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use sayso::model::ids::CallId;
use serde_json::{Value, json};

use crate::support::{Agent, Mock, Ran, Site, contract};

const FILE: &str = r#"
[resource]
id = "arguments.path"

[lookups.file]
provider = "mock"
tool = "read"
arguments = "{'path': id}"

[preview]
before = "lookups.file.text"
after = "arguments.text"
"#;

/// A provider that keeps a text under each path. `read` gives it back, and the other tools set it.
struct Files {
    site: Site,
    mock: Mock,
    texts: Arc<Mutex<BTreeMap<String, String>>>,
}

fn put(path: &str, text: &str) -> Value {
    json!({"path": path, "text": text})
}

impl Files {
    async fn start(contracts: &[(&str, &str, &str)]) -> Self {
        let (mock, texts) =
            (Mock::start(&[]).await, Arc::<Mutex<BTreeMap<String, String>>>::default());
        let schema = json!({"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}, "to": {}}});
        let names = ["read", "search", "write", "edit", "erase", "send", "sql"];
        let reads = |name| ["read", "search"].contains(&name);
        let tool = |name| json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads(name)}});
        mock.set_tools(names.map(tool).into());
        for name in names {
            let (texts, is_read) = (texts.clone(), reads(name));
            mock.on(name, move |arguments| {
                let mut texts = texts.lock().unwrap();
                let text =
                    texts.entry(arguments["path"].as_str().unwrap_or_default().into()).or_default();
                if !is_read {
                    *text = arguments["text"].as_str().unwrap_or_default().into();
                }
                ready(json!({"content": [], "structuredContent": {"text": text}}))
            });
        }
        let site = Site::start(&mock.config()).await;
        for (tool, effect, tables) in contracts {
            site.admit(&(contract(tool, effect) + tables)).await;
        }
        Self { site, mock, texts }
    }

    fn set(&self, path: &str, text: &str) {
        self.texts.lock().unwrap().insert(path.into(), text.into());
    }

    async fn agent(&self) -> Agent {
        self.site.agent(json!({})).await
    }

    async fn card(&self, id: &CallId) -> Ran {
        self.site.admin.sayso(&["calls", "show", id.as_str()]).await.ok()
    }
}

/// Approves with a standing grant that has these flags.
async fn remember(site: &Site, id: &CallId, flags: &[&str]) -> Ran {
    let digest = site.call(id).await.call.digest.to_string();
    let command = ["approvals", "approve", id.as_str(), "--digest", &digest, "--uses", "50"];
    site.admin.sayso(&[&command[..], flags].concat()).await
}

#[tokio::test]
async fn a_change_is_shown_as_a_diff_and_binds_what_it_changes() {
    let files = Files::start(&[("write", "write", FILE)]).await;
    let before: String = (1..=150).map(|n| format!("line {n} of the cart\n")).collect();
    let change = put(
        "/a",
        &before.replace("line 70 of", "line 70 in").replace("line 140 of the cart\n", ""),
    );
    files.set("/a", &before);
    let agent = files.agent().await;
    let id = agent.call("write", change.clone()).await.is("held").id();
    let card = files.card(&id).await;
    let card = card.shows(&[
        "2 places",
        "from line 67",
        "line 70 [-of-]{+in+} the cart",
        "- line 140",
        "line 73 of",
    ]);
    assert!(
        !card.stdout.contains("line 74") && !card.stdout.contains("line 1 of"),
        "{}",
        card.stdout
    );

    files.site.admin.approve(&id).await.unwrap();
    files.set("/a", &before.replace("line 3 of", "edited meanwhile in"));
    let again = agent.call("write", change).await.is("held");
    assert_eq!(again.decision()["reason"], "facts-changed");
    files.card(&again.id()).await.shows(&["edited since", "edited meanwhile"]);
    assert!(files.mock.calls("write").is_empty());
}
