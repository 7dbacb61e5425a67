use std::path::Path;
use std::process::{Command, Stdio};

use super::*;
use crate::mcp::provider::{CallError, Fence};
use crate::model::secret::Secret;

/// A legacy server. `$PROBE` is what it does on the modern probe, and `$LIST` how it lists.
const SERVER: &str = r#"
say() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
echo "starting up"; echo '{"level":"info","id":1}'
while read -r line; do
  printf '%s\n' "$line" >> seen
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *server/discover*) eval "$PROBE" ;;
    *'"initialize"'*) say '{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"sh"}}' ;;
    *'"ping"'*) say '{}' ;;
    *tools/list*) eval "$LIST" ;;
    *'"name":"env"'*) say "{\"given\":\"$GIVEN\",\"inherited\":\"$CARGO_MANIFEST_DIR$SAYSO_TEST_FOLDER\"}" ;;
    *'"name":"asks"'*) echo '{"jsonrpc":"2.0","id":"r","method":"roots/list"}'; read -r reply; say "$reply" ;;
    *'"name":"huge"'*) printf '{"result":{"text":"%0300000d"},"jsonrpc":"2.0","id":%s}\n' 0 "$id" ;;
    *'"name":"broken"'*) say '{"text":oops}' ;;
    *'"name":"endless"'*) while :; do printf '%010000d' 0; done ;;
    *'"name":"floods"'*) printf '%02000000d\n' 0 >&2; yes noise | head -n 20000 >&2; say '{}' ;;
    *'"name":"dies"'*) exit 3 ;;
  esac
done
"#;
const REFUSE: &str =
    r#"printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "$id""#;
const ONE_TOOL: &str = r#"say '{"tools":[{"name":"env"}]}'"#;
/// Ignores the end of its input and polite signals, as does its own child.
const STUBBORN: &str =
    "trap '' TERM HUP; sleep 100 & echo $$ $! > pids.new; mv pids.new pids; wait";

fn shell(folder: &Path, script: &str, probe: &str, list: &str) -> Arc<Provider> {
    std::fs::write(folder.join("server.sh"), script).unwrap();
    let env = [("PROBE", probe), ("LIST", list), ("GIVEN", "s3cr3t-key")];
    start(Transport::Stdio {
        command: "sh".into(),
        args: vec![Secret::new("server.sh".into())],
        env: env.map(|(name, value)| (name.to_owned(), Secret::new(value.to_owned()))).into(),
        cwd: folder.to_owned(),
    })
}

fn seen(folder: &Path, text: &str) -> usize {
    std::fs::read_to_string(folder.join("seen")).unwrap_or_default().matches(text).count()
}

#[tokio::test]
async fn a_legacy_server_connects_whatever_it_makes_of_the_probe() {
    for probe in [REFUSE, ":", "exit 1", "say '{}'"] {
        let folder = tempfile::tempdir().unwrap();
        let provider = shell(folder.path(), SERVER, probe, ONE_TOOL);
        let catalog =
            up(&provider).await.list_tools(crate::mcp::provider::Relist::Everything).await.unwrap();
        assert_eq!(
            (catalog.server_name.as_str(), catalog.tools),
            ("sh", vec![json!({"name": "env"})]),
            "{probe}"
        );
        assert_eq!(provider.status(), Status::Up { protocol: "2024-11-05".into() });
        provider.stop().await;
    }
}

#[tokio::test]
async fn a_server_of_both_eras_is_modern_however_slowly_it_starts() {
    for pause in ["0", "2"] {
        let folder = tempfile::tempdir().unwrap();
        let probe = format!(
            r#"sleep {pause}; say '{{"supportedVersions":["{MODERN}"],"capabilities":{{}}}}'"#
        );
        let provider = shell(folder.path(), SERVER, &probe, ONE_TOOL);
        up(&provider).await;
        assert_eq!(provider.status(), Status::Up { protocol: MODERN.into() });
        provider.stop().await;
    }
}

#[tokio::test]
async fn a_troublesome_call_harms_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let provider = shell(folder.path(), SERVER, REFUSE, ONE_TOOL);
    let (connection, none) = (up(&provider).await, json!({}));
    assert_eq!(connection.call(tool_call("asks", &none)).await.unwrap()["error"]["code"], -32601);
    assert_eq!(connection.call(tool_call("floods", &none)).await, Ok(json!({})));
    assert!(matches!(
        connection.call(tool_call("huge", &none)).await,
        Err(CallError::Oversized(_))
    ));
    let broken = connection.call(tool_call("broken", &none)).await;
    assert!(
        matches!(&broken, Err(CallError::Unknown(cause)) if cause.contains("cannot be read")),
        "{broken:?}"
    );
    let silent = ToolCall { timeout: Duration::from_millis(500), ..tool_call("silent", &none) };
    assert!(matches!(connection.call(silent).await, Err(CallError::Unknown(_))));
    until("the child is told to cancel", || seen(folder.path(), "notifications/cancelled") == 1)
        .await;
    assert_eq!(
        connection.call(tool_call("env", &none)).await,
        Ok(json!({"given": "s3cr3t-key", "inherited": ""}))
    );
    provider.stop().await;
}

#[tokio::test]
async fn a_lost_process_is_replaced_and_its_call_is_not_resent() {
    for name in ["dies", "endless"] {
        let folder = tempfile::tempdir().unwrap();
        let provider = shell(folder.path(), SERVER, REFUSE, ONE_TOOL);
        let (old, none) = (up(&provider).await, json!({}));
        assert!(matches!(old.call(tool_call(name, &none)).await, Err(CallError::Unknown(_))));
        assert!(matches!(old.call(tool_call(name, &none)).await, Err(CallError::NotSent(_))));
        assert!(provider.connection().await.unwrap().call(tool_call("env", &none)).await.is_ok());
        assert_eq!(seen(folder.path(), name), 1);
        provider.stop().await;
        assert_eq!(provider.connection().await.unwrap_err().0, "it was stopped");
    }
}

#[tokio::test]
async fn a_list_that_never_ends_is_refused() {
    for (list, cause) in [
        (r#"say '{"tools":[],"nextCursor":"a"}'"#, "repeats a page"),
        (r#"say "{\"tools\":[],\"nextCursor\":\"$id\"}""#, "1000 pages"),
        (r#"say "{\"tools\":[1,2,3,4,5,6,7,8,9],\"nextCursor\":\"$id\"}""#, "5000 tools"),
        (r#"say "{\"tools\":[\"$(printf %050000d 0)\"],\"nextCursor\":\"$id\"}""#, "200000 bytes"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let provider = shell(folder.path(), SERVER, REFUSE, list);
        let error = up(&provider)
            .await
            .list_tools(crate::mcp::provider::Relist::Everything)
            .await
            .unwrap_err();
        assert!(error.0.contains(cause), "{error}");
        provider.stop().await;
    }
}

#[tokio::test]
async fn a_failed_start_is_explained_without_its_secrets() {
    let folder = tempfile::tempdir().unwrap();
    let provider = shell(
        folder.path(),
        "echo \"Error: bad key $GIVEN\" >&2; echo '  at main' >&2; exit 2",
        "",
        "",
    );
    until("it is down", || provider.status() != Status::Starting).await;
    let cause = "its process ended (exit status: 2); its stderr said: Error: bad key ***";
    assert_eq!(provider.status(), Status::Down { cause: cause.into() });
}

async fn stubborn_pids(folder: &Path) -> Vec<String> {
    until("the children start", || folder.join("pids").exists()).await;
    let pids: Vec<_> = std::fs::read_to_string(folder.join("pids"))
        .unwrap()
        .split_whitespace()
        .map(str::to_owned)
        .collect();
    assert!(pids.len() == 2 && pids.iter().all(|pid| is_running(pid)));
    pids
}

/// A zombie, which a container's first process may never reap, is not running.
fn is_running(pid: &str) -> bool {
    let exists =
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.parse().unwrap()), None).is_ok();
    exists
        && !std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| stat.contains(") Z"))
}

#[tokio::test]
async fn stopping_leaves_no_descendant() {
    let folder = tempfile::tempdir().unwrap();
    let provider = shell(folder.path(), STUBBORN, "", "");
    let pids = stubborn_pids(folder.path()).await;
    provider.stop().await;
    until("both are gone", || !pids.iter().any(|pid| is_running(pid))).await;
}

/// Runs itself again as the parent that is killed.
#[tokio::test]
async fn a_killed_parent_leaves_no_descendant() {
    if let Some(folder) = std::env::var_os("SAYSO_TEST_FOLDER") {
        let _provider = shell(Path::new(&folder), STUBBORN, "", "");
        tokio::time::sleep(WAIT).await;
        panic!("nobody killed this process");
    }
    let folder = tempfile::tempdir().unwrap();
    let mut parent = Command::new(std::env::current_exe().unwrap())
        .arg("a_killed_parent_leaves_no_descendant")
        .env("SAYSO_TEST_FOLDER", folder.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let pids = stubborn_pids(folder.path()).await;
    parent.kill().unwrap();
    parent.wait().unwrap();
    until("both are gone", || !pids.iter().any(|pid| is_running(pid))).await;
}

#[tokio::test]
async fn a_write_whose_lease_has_run_out_is_not_written() {
    let folder = tempfile::tempdir().unwrap();
    let provider = shell(folder.path(), SERVER, REFUSE, ONE_TOOL);
    let (connection, arguments) = (up(&provider).await, json!({}));
    let within =
        |lease| ToolCall { fence: Some(Fence::after(lease)), ..tool_call("env", &arguments) };
    assert!(matches!(connection.call(within(Duration::ZERO)).await, Err(CallError::NotSent(_))));
    connection.call(within(WAIT)).await.unwrap();
    assert_eq!(seen(folder.path(), "tools/call"), 1);
}
