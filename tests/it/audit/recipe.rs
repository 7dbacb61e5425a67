//! The script in `docs/ledger.md`, run as it is printed there.

use sayso::server::home::read_key;
use serde_json::json;
use tokio::process::Command;

use super::{Story, file, first, forged, records, relink};
use crate::support::{Home, Ran};

async fn check(lines: &[String], key: &str) -> Ran {
    let page = include_str!("../../../docs/ledger.md");
    let script = page.split("```bash\n").nth(1).unwrap().split("```").next().unwrap();
    let folder = Home::new();
    folder.write("check.sh", script);
    folder.write("ledger.jsonl", file(lines));
    folder.write("registry.pub", format!("{key}\n"));
    let mut bash = Command::new("bash");
    Ran::of(bash.args(["check.sh", "ledger.jsonl", "registry.pub"]).current_dir(folder.path()))
        .await
}

#[tokio::test]
#[ignore = "needs bash, sha256sum, jq and ssh-keygen: .ci/suites/ledger.sh"]
async fn the_recipe_passes_an_export_and_fails_a_changed_one() {
    let story = Story::told().await;
    story.bo.sayso(&["keys", "replace"]).await.ok();
    story
        .bo
        .sayso(&["approvals", "deny", story.held.as_str(), "--reason", "Zoë said no."])
        .await
        .ok();
    let (lines, key) = (story.export(&["--payloads"]).await, story.key());
    check(&lines, &key).await.ok().shows(&[&format!("{} lines and 9 signatures", lines.len())]);

    let lines = story.export(&[]).await;
    let parsed = records(&lines);
    let (denied, inner) = (first(&parsed, "call.denied"), first(&parsed, "checkpoint"));
    let mut edited = lines.clone();
    edited[denied] = edited[denied].replace("unknown-tool", "stopped");
    check(&edited, &key).await.fails(1, &format!("line {}", denied + 2));
    check(&relink(records(&edited)), &key).await.fails(1, "final checkpoint");
    check(&lines[..=inner], &key).await.fails(1, "final checkpoint");
    let other = sayso::model::server_key::ServerKey::generate().public().to_string();
    check(&lines, &other).await.fails(1, "final checkpoint");

    let mut remade = parsed;
    remade.retain(|record| record["kind"] != "checkpoint");
    let approval = first(&remade, "approval.signed");
    remade[approval]["data"]["signed"]["by"] = json!("ana");
    let remade = forged::sign(remade, &read_key(story.site.admin.path()).unwrap());
    check(&remade, &key).await.fails(1, &format!("record {}", approval + 1));
}
