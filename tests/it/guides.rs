//! The commands of `docs/guides`, run as they are written, and the links of the whole manual.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use portable_pty::CommandBuilder;
use regex::Regex;

use crate::refunds::manual::blocks;
use crate::support::{BINARY, Database, Home, Terminal, eventually, until};

const ON_CALL: &str = include_str!("../../docs/guides/on-call.md");
const REVIEWER: &str = include_str!("../../docs/guides/reviewer.md");
const OPERATOR: &str = include_str!("../../docs/guides/operator.md");
const DEVELOPER: &str = include_str!("../../docs/guides/developer.md");

/// In a guide, the comment before some text that the command on its line prints.
const PROMISE: &str = "# prints: ";
/// Printed after each command that has a promise, so that no later output can keep it.
const DIVIDER: &str = "-- next promise --";

/// Bash on a terminal, with `folder` as its whole world. It ends at the first command that fails.
fn bash(folder: &Home, script: &str) -> Terminal {
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let mut command = CommandBuilder::new("bash");
    command.args(["-ec", script]);
    command.cwd(folder.path());
    command.env_clear();
    command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    command.env("HOME", folder.path());
    command.env("TMPDIR", folder.path());
    command.env("TERM", "xterm-256color");
    command.env("NO_COLOR", "1");
    Terminal::open(command, 160, 48)
}

/// Runs the commands, answers their questions as the guides say to, and checks each promise.
async fn follow(folder: &Home, commands: &str) {
    let mut script = String::from(
        "trap 'code=$?; kill $(jobs -p) 2>/dev/null || true; echo \"bash ended: $code.\"' EXIT\n",
    );
    let mut promises = Vec::new();
    for line in commands.lines() {
        match line.split_once(PROMISE) {
            Some((command, promise)) => {
                script += &format!("{command}; echo '{DIVIDER}'\n");
                promises.push(promise);
            }
            None => script += &format!("{line}\n"),
        }
    }

    let terminal = bash(folder, &script);
    let questions = Regex::new(r"Type yes:|\(empty for none\):").unwrap();
    let ended = Regex::new(r"bash ended: \d+\.").unwrap();
    let mut answered = 0;
    let printed = eventually("the guide's last command", async || {
        let printed = String::from_utf8_lossy(&terminal.bytes()).into_owned();
        for question in questions.find_iter(&printed).skip(answered) {
            terminal.press(if question.as_str() == "Type yes:" { "yes\r" } else { "\r" });
            answered += 1;
        }
        ended.is_match(&printed).then_some(printed)
    })
    .await;

    assert!(printed.contains("bash ended: 0."), "a command failed:\n{printed}");
    let outputs: Vec<_> = printed.split(DIVIDER).collect();
    assert_eq!(outputs.len(), promises.len() + 1, "{printed}");
    for (output, promise) in outputs.into_iter().zip(promises) {
        assert!(output.contains(promise), "no {promise:?} in:\n{output}");
    }
}

/// A guide that has been followed against `sayso demo`, which still runs.
struct Followed {
    /// First, so that the demo ends before its folder is removed.
    console: Terminal,
    folder: Home,
}

impl Followed {
    /// The guide's first block gets a terminal of its own, and the others share a second one.
    async fn in_the_demo(guide: &str) -> Self {
        let commands = blocks(guide, "sh");
        let folder = Home::new();
        let console = bash(&folder, &format!("exec {}", commands[0]));
        console.shows("Effects(1)").await;
        follow(&folder, &commands[1..].concat()).await;
        Self { console, folder }
    }

    /// The shop's own record of the refunds on the four orders whose calls wait at the start.
    async fn disputed_refunds(&self) -> Vec<String> {
        let folders = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let file = folders.map(|folder| folder.join("shop.db")).find(|file| file.exists());
        let shop = Database::Sqlite(file.unwrap());
        let refunds = "SELECT order_id || ' ' || amount_cents FROM refunds \
                       WHERE order_id IN ('A-1001', 'A-1003', 'A-1008', 'A-1012') ORDER BY 1";
        shop.query(refunds).await
    }
}

/// The demo pays this to the customer's own account before anybody is asked.
const EARLIER_PAYOUT: &str = "A-1012 2000";

#[tokio::test]
#[ignore = "needs bash and jq; run by .ci/suites/manual.sh"]
async fn the_on_call_owner_has_the_shop_pay_what_was_approved() {
    let guide = Followed::in_the_demo(ON_CALL).await;
    let approved = ["A-1001 25000", "A-1003 30000", "A-1008 31900", EARLIER_PAYOUT];
    until("the approved refunds", async || guide.disputed_refunds().await == approved).await;
}

#[tokio::test]
#[ignore = "needs bash and jq; run by .ci/suites/manual.sh"]
async fn the_reviewer_leaves_nothing_to_review() {
    let guide = Followed::in_the_demo(REVIEWER).await;
    guide.console.shows("2 Admissions  3 Drift  4 Effects").await;
}

#[tokio::test]
#[ignore = "needs bash and jq; run by .ci/suites/manual.sh"]
async fn the_operator_stops_the_waiting_refunds_and_keeps_a_backup() {
    let guide = Followed::in_the_demo(OPERATOR).await;
    guide.console.shows("1 Approvals  2 Admissions").await;
    assert_eq!(guide.disputed_refunds().await, [EARLIER_PAYOUT]);
    assert!(guide.folder.path().join("backup/sayso.db").exists());
}

/// Ends the server that `sayso setup` detaches, however the test ends.
struct Detached<'a>(&'a Home);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        let _ = self.0.command(&["serve", "--stop", "--home", "home"]).as_std_mut().output();
    }
}

/// The guide itself reads the order from the shop, before and after the approval.
#[tokio::test]
#[ignore = "needs bash, curl and jq; run by .ci/suites/manual.sh"]
async fn the_developers_agent_writes_only_what_was_approved() {
    let folder = Home::new();
    let _server = Detached(&folder);
    // The default port may be taken.
    folder.write("home/sayso.toml", "listen = '127.0.0.1:0'\n");
    follow(&folder, &blocks(DEVELOPER, "sh").concat()).await;
}

/// A Markdown file without its fenced blocks.
fn prose(page: &Path) -> String {
    let text = std::fs::read_to_string(page).unwrap();
    let fences = Regex::new(r"(?ms)^ *```.*?^ *```").unwrap();
    fences.replace_all(&text, "").into_owned()
}

/// The anchors that GitHub gives a page's headings. A repeated heading gets a number.
fn anchors(page: &Path) -> BTreeSet<String> {
    let text = prose(page);
    let mut anchors = BTreeSet::new();
    for heading in text.lines().filter(|line| line.starts_with('#')) {
        let mut words = heading.trim_start_matches('#').trim().to_lowercase();
        words.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
        let plain = words.replace(' ', "-");
        let mut anchor = plain.clone();
        let mut repeats = 0;
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
    }
    anchors
}

#[test]
fn every_relative_link_in_the_manual_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = walkdir::WalkDir::new(root.join("docs")).into_iter();
    let mut pages: Vec<PathBuf> = docs.map(|entry| entry.unwrap().path().to_owned()).collect();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.extend(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root.join(name)));

    // A target with a colon has a scheme, and is not relative.
    let links = Regex::new(r"\]\(([^):\s]+)\)").unwrap();
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        let text = prose(page);
        for found in links.captures_iter(&text) {
            let link = &found[1];
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let folder = page.parent().unwrap();
            let target = if file.is_empty() { page.clone() } else { folder.join(file) };
            let resolves =
                target.exists() && (anchor.is_empty() || anchors(&target).contains(anchor));
            if !resolves {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} links were found");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}
