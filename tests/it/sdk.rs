//! The official SDKs' clients call the official filesystem and git servers through Sayso.

use std::path::Path;

use sayso::model::call::CallState;
use sayso::model::ids::CallId;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Agent, BINARY, Home, Ran, Reply, Site, Terminal, keys, outside};

#[derive(Clone, Copy, Debug)]
enum Sdk {
    /// The handshake era.
    TypeScript1,
    TypeScript2,
    Python,
}

#[derive(Clone, Copy, Debug)]
enum Transport {
    Http,
    Stdio,
}

async fn call(sdk: Sdk, transport: Transport, agent: &Agent, tool: &str, args: &Value) -> Reply {
    let mut command = match sdk {
        Sdk::Python => {
            let mut python = Command::new(outside("sdk-python/bin/python"));
            python.args(["-c", include_str!("../clients/call.py")]);
            python
        }
        Sdk::TypeScript1 | Sdk::TypeScript2 => {
            let mut node = Command::new("node");
            node.args(["--input-type=module", "-e", include_str!("../clients/call.mjs")]);
            node.current_dir(outside("sdk-node"));
            node
        }
    };
    let request = json!({
        "sdk": if matches!(sdk, Sdk::TypeScript1) { 1 } else { 2 },
        "binary": matches!(transport, Transport::Stdio).then_some(BINARY),
        "url": agent.url, "token": agent.token, "tool": tool, "args": args,
    });
    let message = Ran::of(command.env("SAYSO_REQUEST", request.to_string())).await.ok().json();
    Reply { http_status: 200, message, notices: vec![] }
}

/// The filesystem server over `share`, and the git server over a repository in it.
async fn serve(share: &Path, settings: &str) -> (Site, Agent) {
    Ran::of(Command::new("git").args(["init", "--quiet"]).arg(share)).await.ok();
    let files = outside("sdk-node/node_modules/@modelcontextprotocol/server-filesystem");
    let (files, git) = (files.join("dist/index.js"), outside("sdk-python/bin/mcp-server-git"));
    let site = Site::start(&format!(
        "{settings}\n[providers.files]\ncommand = \"node\"\nargs = {}\n\
         [providers.git]\ncommand = {}\nargs = {}\n",
        json!([files, share]),
        json!(git),
        json!(["--repository", share]),
    ))
    .await;
    for (provider, tool, effect) in [
        ("files", "read_text_file", "read"),
        ("files", "write_file", "destructive"),
        ("git", "git_status", "read"),
    ] {
        site.admit(&format!(
            "id = '{provider}.{tool}'\nprovider = '{provider}'\ntool = '{tool}'\neffect = '{effect}'"
        ))
        .await;
    }
    let agent = site.agent(json!({})).await;
    (site, agent)
}

async fn approve_in(console: &Terminal, content: &str) {
    console.shows(content).await;
    console.press_for("a", "Approve this call?").await;
    console.press_for(keys::CTRL_S, "You approved").await;
}

#[tokio::test]
#[ignore = "needs the SDKs and servers that .ci/suites/sdk.sh installs"]
async fn reads_flow_from_each_client_to_each_server() {
    let share = Home::new();
    let file = share.write("notes.txt", "zwölf");
    let (mut site, agent) = serve(share.path(), "").await;
    let providers = site.admin.json(&["providers", "list"]).await;
    assert_eq!(providers[0]["detail"], "2025-11-25");
    assert_eq!(providers[1]["detail"], "2026-07-28");

    for sdk in [Sdk::TypeScript1, Sdk::TypeScript2, Sdk::Python] {
        for transport in [Transport::Http, Transport::Stdio] {
            let read = call(sdk, transport, &agent, "read_text_file", &json!({"path": file})).await;
            assert_eq!(read.tool_names(), ["git_status", "read_text_file", "write_file"]);
            assert_eq!(read.is("allowed").result()["structuredContent"]["content"], "zwölf");
            let repository = json!({"repo_path": share.path()});
            let status = call(sdk, transport, &agent, "git_status", &repository).await;
            assert!(status.is("allowed").text().contains("notes.txt"), "{sdk:?} {transport:?}");
        }
    }
    site.stop().await;
}

#[tokio::test]
#[ignore = "needs the SDKs and servers that .ci/suites/sdk.sh installs"]
async fn a_write_approved_in_the_console_reaches_the_disk_once() {
    let share = Home::new();
    let (mut site, agent) = serve(share.path(), "hold_for = \"50s\"").await;
    for (sdk, transport) in [
        (Sdk::TypeScript1, Transport::Http),
        (Sdk::TypeScript2, Transport::Stdio),
        (Sdk::Python, Transport::Http),
    ] {
        let (file, content) = (share.path().join(format!("{sdk:?}")), format!("from {sdk:?}"));
        let write = json!({"path": file, "content": content});
        let console = site.admin.terminal(&[]);
        let person = async {
            site.held_call().await;
            assert!(!file.exists());
            approve_in(&console, &content).await;
        };
        let (written, ()) =
            tokio::join!(call(sdk, transport, &agent, "write_file", &write), person);
        assert!(!written.is("allowed").is_error());
        assert_eq!(std::fs::read_to_string(&file).unwrap(), content);

        // A second write would put the file back.
        std::fs::remove_file(&file).unwrap();
        let person = async { site.admin.deny(&site.held_call().await.id, "Once is enough.").await };
        let (again, _) = tokio::join!(call(sdk, transport, &agent, "write_file", &write), person);
        again.denied("denied-by-owner");
        assert!(!file.exists());
    }
    site.stop().await;
}

#[tokio::test]
#[ignore = "needs the SDKs and servers that .ci/suites/sdk.sh installs"]
async fn changed_arguments_an_expired_approval_and_a_denial_leave_the_disk_untouched() {
    let share = Home::new();
    let (mut site, agent) = serve(share.path(), "").await;
    let file = share.path().join("report.txt");
    for sdk in [Sdk::TypeScript1, Sdk::Python] {
        let write = async |content: &str| {
            let arguments = json!({"path": file, "content": format!("{content} by {sdk:?}")});
            call(sdk, Transport::Http, &agent, "write_file", &arguments).await
        };
        let approved: CallId = write("as shown").await.is("held").id();
        approve_in(&site.admin.terminal(&[]), &format!("as shown by {sdk:?}")).await;

        let changed = write("changed").await.is("held").id();
        assert_ne!(changed, approved);
        let console = site.admin.terminal(&[]);
        console.shows(&format!("changed by {sdk:?}")).await;
        console.press_for("d", "Deny this call?").await;
        console.press_for("Not what was agreed", "Not what was agreed").await;
        console.press_for(keys::CTRL_S, "You denied").await;
        assert!(write("changed").await.denied("denied-by-owner").text().contains("was agreed"));

        site.clock.advance("16m");
        site.call_becomes(&approved, CallState::Expired).await;
        let asked_again = write("as shown").await.is("held").id();
        site.admin.deny(&asked_again, "Too late.").await.unwrap();
        assert!(!file.exists());
    }
    site.stop().await;
}

#[tokio::test]
#[ignore = "needs the SDKs and servers that .ci/suites/sdk.sh installs"]
async fn modern_clients_wait_past_hold_for_by_themselves() {
    let share = Home::new();
    let (mut site, agent) = serve(share.path(), "hold_for = \"2s\"").await;
    for (sdk, transport) in [(Sdk::TypeScript2, Transport::Stdio), (Sdk::Python, Transport::Http)] {
        let file = share.path().join(format!("{sdk:?}"));
        let write = json!({"path": file, "content": "at last"});
        // When its rounds run out the client gets a result, not an error of its own.
        let held = call(sdk, transport, &agent, "write_file", &write).await.is("held").id();
        site.admin.deny(&held, "Too slow.").await.unwrap();

        let write = json!({"path": file, "content": "in time"});
        let person = async {
            let id = site.held_call().await.id;
            tokio::time::sleep(std::time::Duration::from_secs(3)).await;
            site.admin.approve(&id).await.unwrap();
        };
        let (written, ()) =
            tokio::join!(call(sdk, transport, &agent, "write_file", &write), person);
        written.is("allowed");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "in time");
    }
    site.stop().await;
}
