//! Keys that OpenSSH made, and its real agent.

use std::path::PathBuf;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::keys::{type_passphrase, verify_signatures};
use super::{Office, ledger};
use crate::support::{Home, Ran, Terminal, keys, until};

/// An agent of the test's own, which ends with it.
struct SshAgent {
    child: Child,
    socket: PathBuf,
    _folder: TempDir,
}

impl SshAgent {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("agent");
        let mut agent = Command::new("ssh-agent");
        agent.args(["-D", "-a"]).arg(&socket).env("SSH_ASKPASS", "false");
        let child = agent.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn();
        until("ssh-agent to listen", async || socket.exists()).await;
        Self { child: child.unwrap(), socket, _folder: folder }
    }

    async fn add(&self, home: &Home, args: &[&str]) {
        let mut add = Command::new("ssh-add");
        Ran::of(add.args(args).current_dir(home.path()).env("SSH_AUTH_SOCK", &self.socket))
            .await
            .ok();
    }

    async fn sayso(&self, home: &Home, args: &[&str]) -> Ran {
        Ran::of(home.command(args).env("SSH_AUTH_SOCK", &self.socket)).await
    }
}

async fn keygen(home: &Home, args: &[&str]) {
    Ran::of(Command::new("ssh-keygen").arg("-q").args(args).current_dir(home.path())).await.ok();
}

#[tokio::test]
#[ignore = "needs OpenSSH: .ci/suites/access.sh"]
async fn each_kind_of_key_signs_through_the_agent_with_no_private_key_on_disk() {
    let (office, agent) = (Office::start("").await, SshAgent::start().await);
    let url = office.site.url().to_string();
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let (home, code) = (Home::new(), office.invite(kind).await);
        keygen(&home, &["-t", kind, "-N", "", "-f", "id"]).await;
        let login = ["login", &url, "--invite", &code, "--key", "id.pub"];
        agent.sayso(&home, &login).await.fails(2, "ssh-agent does not hold the key");
        agent.add(&home, &["id"]).await;
        std::fs::remove_file(home.path().join("id")).unwrap();
        agent.sayso(&home, &login).await.ok();

        let (id, digest) = office.hold(kind).await;
        let approve = ["approvals", "approve", id.as_str(), "--digest", &digest];
        home.sayso(&approve).await.fails(2, "SSH_AUTH_SOCK is not set");
        agent.sayso(&home, &approve).await.ok();
        office.runs(kind).await;

        // OpenSSH itself accepts what the ledger keeps.
        let mut entries = ledger(&office.site).await;
        entries.retain(|entry| entry.kind.as_str() == "approval.signed");
        let signed = &entries.last().unwrap().data["signed"];
        home.write("signers", format!("{kind} {}", home.read("id.pub")));
        home.write("signature", signed["signature"].as_str().unwrap());
        let message = home.write("message", signed["message"].as_str().unwrap());
        let mut verify = Command::new("ssh-keygen");
        verify.args([
            "-Y",
            "verify",
            "-n",
            "sayso",
            "-f",
            "signers",
            "-s",
            "signature",
            "-I",
            kind,
        ]);
        Ran::of(verify.current_dir(home.path()).stdin(std::fs::File::open(message).unwrap()))
            .await
            .ok();
    }
}

#[tokio::test]
#[ignore = "needs OpenSSH: .ci/suites/access.sh"]
async fn the_console_signs_through_the_agent_and_says_when_it_cannot() {
    let (office, mut agent) = (Office::start("").await, SshAgent::start().await);
    let home = &office.site.admin.home;
    keygen(home, &["-t", "ed25519", "-N", "", "-f", "id"]).await;
    agent.add(home, &["id"]).await;
    keygen(home, &["-p", "-a", "1", "-P", "", "-N", "sesame", "-f", "id"]).await;
    agent.sayso(home, &["keys", "replace", "--key", "id"]).await.ok();

    let socket = agent.socket.clone();
    let console_at = async |path: &str| {
        let (id, _) = office.hold(path).await;
        let mut command = Terminal::command(home, &["--open", id.as_str()]);
        command.env("SSH_AUTH_SOCK", &socket);
        Terminal::open(command, 120, 40)
    };
    let console = console_at("first").await;
    console.shows("first").await;
    console.press_for("a", "Approve this call?").await;
    console.press_for(keys::CTRL_S, "You approved").await;
    office.runs("first").await;

    let console = console_at("second").await;
    console.shows("second").await;
    agent.child.kill().await.unwrap();
    console.press_for("a", "Approve this call?").await;
    console.press_for(keys::CTRL_S, "the key is locked").await;

    // With the agent gone, a new console asks for the passphrase that ssh-keygen set.
    let asked = console_at("second").await;
    type_passphrase(&asked, "Passphrase for", "sesame").await;
    asked.shows("second").await;
    asked.press_for("a", "Approve this call?").await;
    asked.press_for(keys::CTRL_S, "You approved").await;
    office.runs("second").await;
    assert_eq!(verify_signatures(&office.site).await, 6);
}

#[tokio::test]
#[ignore = "needs OpenSSH: .ci/suites/access.sh"]
async fn a_key_that_cannot_sign_is_not_enrolled() {
    let (office, agent) = (Office::start("").await, SshAgent::start().await);
    let home = &office.site.admin.home;
    keygen(home, &["-t", "ecdsa", "-b", "384", "-N", "", "-f", "wide"]).await;
    home.sayso(&["keys", "replace", "--key", "wide"]).await.fails(2, "Sayso takes Ed25519");
    keygen(home, &["-t", "ecdsa", "-m", "PEM", "-N", "", "-f", "old"]).await;
    home.sayso(&["keys", "replace", "--key", "old"]).await.fails(2, "ssh-keygen -p");

    // The agent asks its owner about each use, and the owner says no.
    keygen(home, &["-t", "ed25519", "-N", "", "-f", "id"]).await;
    agent.add(home, &["-c", "id"]).await;
    agent.sayso(home, &["keys", "replace", "--key", "id.pub"]).await.fails(2, "refused to sign");
    office.approved_from(home, "a").await;
}

#[tokio::test]
#[ignore = "needs OpenSSH: .ci/suites/access.sh"]
async fn at_a_terminal_init_offers_the_keys_that_the_agent_holds() {
    let (home, agent) = (Home::new(), SshAgent::start().await);
    let mut make = Command::new("ssh-keygen");
    make.args(["-q", "-t", "ed25519", "-N", "", "-C", "ana at work", "-f", "id"]);
    Ran::of(make.current_dir(home.path())).await.ok();
    agent.add(&home, &["id"]).await;
    let mut init = Terminal::command(&home, &["init", "--user", "ana"]);
    init.env("SSH_AUTH_SOCK", &agent.socket);
    let mut terminal = Terminal::open(init, 120, 40);
    assert!(terminal.shows("Type the number").await.contains("ana at work"));
    terminal.press("1\r");
    assert_eq!(terminal.exit_code().await, 0);
    assert_eq!(home.json(&["keys", "show"]).await["protection"], "ssh-agent");
    assert!(home.read("id.pub").starts_with(&home.read("user.key")));
}
