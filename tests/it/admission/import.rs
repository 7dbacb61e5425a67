//! From a client's settings into `sayso.toml`, and back out as the client's new settings.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{ask, column, confirm_batch, run, text};
use crate::support::{Agent, BINARY, Home, Mock, Site, contract, text_result, until};

/// The report, and the providers that `sayso.toml` then has. No server runs.
async fn import(home: &Home, file: &str, settings: impl AsRef<[u8]>) -> (Value, Value) {
    home.write(file, settings);
    let ran = run(home, &format!("providers import {file} --json")).await.ok();
    assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"), "{ran:?}");
    let mut config: Value = toml::from_str(&home.read("sayso.toml")).unwrap();
    (ran.json()["servers"].take(), config["providers"].take())
}

fn place(home: &Home, folder: &str) -> String {
    home.path().canonicalize().unwrap().join(folder).to_str().unwrap().to_owned()
}

#[tokio::test]
async fn claude_desktop() {
    let settings = r#"{"globalShortcut": "", "mcpServers": {
        "My Files": {"command": "npx", "args": ["-y", "server", "C:\\Users\\zoë"], "env": {"KEY": "hunter2"}},
        "relay": {"command": "npx", "args": ["mcp-remote", "Authorization:${AUTH}"], "env": {"AUTH": "hunter2"}}
    }}"#;
    let utf16: Vec<u8> =
        format!("\u{feff}{settings}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = json!({
        "My-Files": {"command": "npx", "args": ["-y", "server", "C:\\Users\\zoë"], "env": {"KEY": "hunter2"}},
        "relay": {"command": "npx", "args": ["mcp-remote", "Authorization:$${AUTH}"], "env": {"AUTH": "hunter2"}},
    });
    for saved in [settings.as_bytes(), &utf16] {
        assert_eq!(import(&Home::new(), "claude_desktop_config.json", saved).await.1, expected);
    }
}

#[tokio::test]
async fn claude_code() {
    let settings = json!({
        "mcpServers": {"api": {
            "type": "http",
            "url": "${BASE:-http://127.0.0.1:1}/mcp",
            "headers": {"Authorization": "Bearer ${API_TOKEN}"},
        }},
        "projects": {"/srv/app": {"mcpServers": {"db": {"type": "stdio", "command": "./db", "args": [], "env": {}}}}},
    });
    let (report, providers) = import(&Home::new(), ".claude.json", settings.to_string()).await;
    assert_eq!(providers["db"], json!({"command": "./db", "cwd": "/srv/app"}));
    assert_eq!(providers["api"]["url"], "${BASE:-http://127.0.0.1:1}/mcp");
    assert_eq!(report[0]["variables"], json!(["API_TOKEN"]));
}

#[tokio::test]
async fn cursor() {
    let home = Home::new();
    let settings = r#"{"mcpServers": {"py": {
        "command": "python", "args": ["${workspaceFolder}${/}s.py"], "env": {"K": "${env:MY_KEY}"}, "envFile": ".env"
    }}}"#;
    let (report, providers) = import(&home, "app/.cursor/mcp.json", settings).await;
    let (app, script) = (place(&home, "app"), place(&home, "app/s.py"));
    let py = json!({"command": "python", "args": [script], "env": {"K": "${MY_KEY}"}, "cwd": app});
    assert_eq!(providers["py"], py);
    assert!(text(&report[0]["notes"][0]).contains("`envFile` is not carried over"));
}

#[tokio::test]
async fn vs_code() {
    let servers = r#"{
        // The tracker.
        "tracker": {"command": "run", "args": ["--port", 80,], /* asked */
                    "env": {"KEY": "${input:api-key}", "DEBUG": true, "GONE": null},},
    }"#;
    let env = json!({"DEBUG": "true", "KEY": "${API_KEY}"});
    for settings in [
        format!("// Mine\n{{\"inputs\": [], \"servers\": {servers}}}"),
        format!("{{\"editor.tabSize\": 2, \"mcp\": {{\"servers\": {servers}}}}}"),
    ] {
        let (_, providers) = import(&Home::new(), "settings.json", settings).await;
        assert_eq!(
            providers,
            json!({"tracker": {"command": "run", "args": ["--port", "80"], "env": env}})
        );
    }
}

#[tokio::test]
async fn codex() {
    let home = Home::new();
    let settings = r#"
        model = "any"
        [mcp_servers.files]
        command = "serve"
        args = [".", "${kept}"]
        env_vars = ["REGION"]
        [mcp_servers.files.env]
        KEY = "hunter2"
        [mcp_servers."api.v2"]
        url = "http://127.0.0.1:1/mcp"
        bearer_token_env_var = "API_TOKEN"
        http_headers = { X-Team = "a" }
        env_http_headers = { X-Key = "API_KEY" }
    "#;
    let (_, providers) = import(&home, "config.toml", settings).await;
    let env = json!({"KEY": "hunter2", "REGION": "${REGION:-}"});
    let here = home.path().canonicalize().unwrap();
    let files = json!({"command": "serve", "args": [".", "$${kept}"], "env": env, "cwd": here});
    let headers =
        json!({"X-Team": "a", "X-Key": "${API_KEY}", "Authorization": "Bearer ${API_TOKEN}"});
    let api = json!({"url": "http://127.0.0.1:1/mcp", "headers": headers});
    assert_eq!(providers, json!({"files": files, "api.v2": api}));
}

#[tokio::test]
async fn every_line_of_the_file_stays_and_a_second_import_changes_nothing() {
    let settings = r#"{"mcpServers": {"a": {"command": "a"}, "mine": {"command": "theirs"}}}"#;
    let tables =
        "# Ours.\r\n[providers.mine]  # by hand\r\ncommand   = 'mine'\r\n\r\n# hold_for = '1s'";
    let home = Home::new();
    home.write("sayso.toml", tables);
    let (report, providers) = import(&home, "mcp.json", settings).await;
    assert_eq!(column(&report, "state"), ["added", "left-out"]);
    assert_eq!(providers["mine"]["command"], "mine");
    let written = format!("{tables}\r\n\r\n[providers.a]\r\ncommand = \"a\"\r\n");
    assert_eq!(home.read("sayso.toml"), written);
    assert_eq!(
        column(&import(&home, "mcp.json", settings).await.0, "state"),
        ["present", "left-out"]
    );
    assert_eq!(home.read("sayso.toml"), written);

    home.write("sayso.toml", "providers = { b = { command = 'b' } } # inline\n");
    assert_eq!(import(&home, "mcp.json", settings).await.1.as_object().unwrap().len(), 3);
    assert!(home.read("sayso.toml").contains("# inline"));
}

#[tokio::test]
async fn a_server_that_cannot_be_carried_over_is_listed_with_the_cause() {
    let cases = [
        (json!({"type": "sse", "url": "http://127.0.0.1:1/sse"}), "it uses sse"),
        (json!({"command": "x", "disabled": true}), "switched off"),
        (json!({"command": "x", "args": "hunter2"}), "its `args`"),
        (json!({"command": "x", "args": ["${command:hunter2}"]}), "only its client"),
        (json!({"url": "hunter2"}), "must start with https://"),
        (json!({"command": "x", "env": {"T": "sayso_agent_hunter2"}}), "Sayso itself"),
        (json!({"url": "${BASE}", "headers": {"K": "${KEY}\nhunter2"}}), "header cannot hold"),
        (json!({}), "neither"),
        (json!("hunter2"), "not a table"),
    ];
    let mut servers: serde_json::Map<_, _> =
        (0..).zip(&cases).map(|(n, (entry, _))| (format!("s{n}"), entry.clone())).collect();
    servers.insert("good".into(), json!({"command": "x"}));
    let settings = json!({"mcpServers": servers}).to_string();
    let (report, providers) = import(&Home::new(), "mcp.json", settings).await;
    assert_eq!(providers, json!({"good": {"command": "x"}}));
    for (server, (_, cause)) in report.as_array().unwrap().iter().zip(cases) {
        assert!(text(&server["notes"][0]).contains(cause), "{server}");
    }
}

#[tokio::test]
async fn an_import_before_the_first_start_warns_of_nothing() {
    let site = Site::init("").await;
    site.admin.write("mcp.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
    let ran = run(&site.admin, "providers import mcp.json").await.ok().shows(&["`sayso serve`"]);
    assert_eq!(ran.stderr, "");
    run(&site.admin, "status").await.fails(2, "`sayso serve` starts this home's server");
}

#[tokio::test]
async fn a_wrong_file_or_a_dry_run_writes_nothing() {
    let home = Home::new();
    for (settings, cause) in
        [("{\n\"mcpServers\": {\"a\": [}", "mcp.json:2: "), ("{}", "no MCP servers")]
    {
        home.write("mcp.json", settings);
        run(&home, "providers import mcp.json").await.fails(1, cause);
    }
    home.write("mcp.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
    run(&home, "providers import mcp.json --only b").await.fails(1, "no server b, only a");
    run(&home, "providers import mcp.json --dry-run").await.ok().shows(&["Nothing was changed"]);
    assert!(!home.path().join("sayso.toml").exists());
    home.write("sayso.toml", "listen = ");
    run(&home, "providers import mcp.json").await.fails(1, "sayso.toml:1");
    assert_eq!(home.read("sayso.toml"), "listen = ");
}

#[tokio::test]
async fn a_running_server_takes_the_import_and_each_client_gets_settings_that_work() {
    let mock = Mock::start(&["read"]).await;
    mock.edit_tool("read", |tool| tool["annotations"] = json!({"readOnlyHint": true}));
    let mut site = Site::spawn("").await;
    let ana = &site.admin;

    let args = json!(["connect", "--url", mock.base]);
    let relay = json!({"command": BINARY, "args": args, "env": {"SAYSO_TOKEN": "none"}});
    ana.write("app/.mcp.json", json!({"mcpServers": {"mock": relay}}).to_string());
    run(ana, "providers import app/.mcp.json").await.ok().shows(&["capabilities adopt mock"]);
    until("the provider", async || ask(ana, "providers list").await[0]["tools"] == 1).await;
    assert!(ask(ana, "providers list").await[0]["identity"]["cwd"].is_string());
    confirm_batch(ana, "capabilities adopt mock").await;

    let endpoint = format!("{}mcp", site.url());
    for (client, server, bearer) in [
        ("claude-desktop", "/mcpServers/sayso", "/env/SAYSO_TOKEN"),
        ("claude-code", "/mcpServers/sayso", "/headers/Authorization"),
        ("Cursor", "/mcpServers/sayso", "/headers/Authorization"),
        ("vscode", "/servers/sayso", "/headers/Authorization"),
        ("codex", "/mcp_servers/sayso", "/http_headers/Authorization"),
    ] {
        let add = format!("delegations add --agent a --expires 1h --print-config {client}");
        let ran = run(ana, &add).await.ok();
        let settings =
            if client == "codex" { toml::from_str(&ran.stdout).unwrap() } else { ran.json() };
        let server = settings.pointer(server).unwrap();
        match server.get("url") {
            Some(url) => assert_eq!(text(url), endpoint),
            None => assert_eq!(
                server["args"],
                json!(["connect", "--url", endpoint.replace("/mcp", "")])
            ),
        }
        let token = text(server.pointer(bearer).unwrap()).trim_start_matches("Bearer ");
        assert!(!ran.stderr.contains(token));
        Agent::new(&site.url(), token, "-".parse().unwrap())
            .call("read", json!({}))
            .await
            .is("allowed");
        ana.write("again", &ran.stdout);
        assert_eq!(run(ana, "providers import again").await.shows(&["Sayso itself"]).code, 1);
    }
    site.stop().await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_provider_runs_in_its_folder_and_ends_when_it_is_removed() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start("").await;
    let ana = &site.admin;
    let args = json!(["-c", "echo $$ > pid; exec \"$0\" connect --url \"$1\"", BINARY, mock.base]);
    let server = json!({"command": "sh", "args": args, "env": {"SAYSO_TOKEN": "none"}});
    ana.write("app/.mcp.json", json!({"mcpServers": {"mock": server}}).to_string());
    run(ana, "providers import app/.mcp.json").await.ok();
    until("the provider", async || ask(ana, "providers list").await[0]["tools"] == 1).await;
    let pid = nix::unistd::Pid::from_raw(ana.read("app/pid").trim().parse().unwrap());

    site.configure("");
    run(ana, "providers refresh").await.ok();
    until("the provider to end", async || nix::sys::signal::kill(pid, None).is_err()).await;
}

#[tokio::test]
async fn a_reload_lets_a_write_that_was_sent_finish() {
    let (mock, release) = (Mock::start(&["write"]).await, Arc::new(Notify::new()));
    let gate = release.clone();
    mock.on("write", move |_| {
        let gate = gate.clone();
        async move {
            gate.notified().await;
            text_result("done")
        }
    });
    let site = Site::start(&mock.stdio_config()).await;
    site.apply_policy("permit (principal, action, resource);").await;
    site.admit(&contract("write", "write")).await;
    let agent = site.agent(json!({})).await;
    let running = agent.call_in_background("write", json!({}));
    until("the write to arrive", async || mock.calls("write").len() == 1).await;

    site.configure(&format!("{}recheck = '1m'", mock.stdio_config()));
    run(&site.admin, "providers refresh").await.ok();
    release.notify_one();
    assert_eq!(running.await.unwrap().is("allowed").text(), "done");
    release.notify_one();
    agent.call("write", json!({"path": "b"})).await.is("allowed");
}
