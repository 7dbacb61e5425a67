//! Passphrases, and replacing keys.

use std::collections::HashMap;

use sayso::model::signature::{PublicKey, Signed, generate_key};
use serde_json::json;
use ssh_key::{Cipher, Kdf, LineEnding};

use super::{Office, ledger};
use crate::support::{Home, Site, Terminal, keys, until};

/// With one round of key derivation, which is slow in a debug build.
fn write_locked_key(home: &Home, name: &str, passphrase: &str) {
    let kdf = Kdf::Bcrypt { salt: vec![7; 16], rounds: 1 };
    let key = generate_key().encrypt_with(Cipher::Aes256Ctr, kdf, 1, passphrase).unwrap();
    home.write(name, key.to_openssh(LineEnding::CRLF).unwrap().as_bytes());
}

/// Types only once the terminal has stopped echoing, as a person would find it.
pub async fn type_passphrase(terminal: &Terminal, prompt: &str, passphrase: &str) {
    terminal.shows(prompt).await;
    until("the echo to be off", async || !terminal.echoes()).await;
    terminal.press(&format!("{passphrase}\r"));
}

/// Checks each signature in the ledger against its signer's key of that time, and counts them.
pub async fn verify_signatures(site: &Site) -> usize {
    assert!(site.admin.client.verify_ledger(|_, _| {}).await.unwrap().ok);
    let (mut keys, mut count) = (HashMap::<String, PublicKey>::new(), 0);
    for entry in ledger(site).await {
        if let Ok(signed) = serde_json::from_value::<Signed>(entry.data["signed"].clone()) {
            assert!(keys[signed.by.as_str()].verifies(&signed.message, &signed.signature));
            count += 1;
        }
        if entry.kind.as_str() == "user.enrolled" {
            let key = entry.data["key"].as_str().unwrap().parse().unwrap();
            keys.insert(entry.subject.raw().into(), key);
        }
    }
    count
}

#[tokio::test]
async fn a_locked_key_signs_only_for_somebody_who_knows_its_passphrase() {
    let (office, home) = (Office::start("").await, Home::new());
    write_locked_key(&home, "id", "ōpen sesame");
    let (url, code) = (office.site.url().to_string(), office.invite("bo").await);
    let login = ["login", &url, "--invite", &code, "--key", "id"];
    // That failure comes before the invite is spent.
    home.sayso(&login).await.fails(2, "ssh-add");
    let mut terminal = home.terminal(&login);
    type_passphrase(&terminal, "Passphrase for", "ōpen sesame").await;
    assert_eq!(terminal.exit_code().await, 0);
    assert_eq!(home.json(&["keys", "show"]).await["protection"], "passphrase");

    let (id, digest) = office.hold("a").await;
    home.sayso(&["approvals", "list"]).await.ok().shows(&[id.as_str()]);
    let approve = ["approvals", "approve", id.as_str(), "--digest", &digest];
    home.sayso(&approve).await.fails(2, "the key is locked");
    office.hold("a").await;
    assert!(office.mock.received().is_empty());

    let mut terminal = home.terminal(&approve);
    type_passphrase(&terminal, "Passphrase for", "wrong").await;
    type_passphrase(&terminal, "Wrong passphrase", "ōpen sesame").await;
    assert_eq!(terminal.exit_code().await, 0);
    assert!(!terminal.screen().contains("sesame"));
    office.runs("a").await;

    office.hold("from the console").await;
    home.terminal(&["--read-only"]).shows("from the console").await;
    let console = home.terminal(&[]);
    type_passphrase(&console, "Passphrase for", "ōpen sesame").await;
    console.shows("from the console").await;
    console.press_for("a", "Approve this call?").await;
    console.press_for(keys::CTRL_S, "You approved").await;
    office.runs("from the console").await;
}

#[tokio::test]
async fn a_new_key_reaches_the_disk_only_under_its_passphrase() {
    let site = Site::start("").await;
    let (admin, replace) = (&site.admin, ["keys", "replace", "--passphrase"]);
    admin.sayso(&replace).await.fails(2, "no terminal");
    for (again, code) in [("another", 2), ("sesame", 0)] {
        let mut terminal = admin.terminal(&replace);
        type_passphrase(&terminal, "Passphrase for the new key", "sesame").await;
        type_passphrase(&terminal, "The same again", again).await;
        assert_eq!(terminal.exit_code().await, code);
    }
    let shown = admin.json(&["keys", "show"]).await;
    let saved = std::fs::read(shown["file"].as_str().unwrap()).unwrap();
    assert!(ssh_key::PrivateKey::from_openssh(saved).unwrap().is_encrypted());
    assert_eq!(admin.json(&["status"]).await["me"]["key"], shown["key"]);
    admin.sayso(&["keys", "replace"]).await.fails(2, "no terminal to ask for a passphrase");
}

#[tokio::test]
async fn a_replaced_key_signs_no_more_and_what_it_signed_still_counts() {
    let office = Office::start("").await;
    let (site, admin) = (&office.site, &office.site.admin);
    let (earlier, _) = office.hold("a").await;
    admin.approve(&earlier).await.unwrap();
    let before = admin.json(&["keys", "show"]).await;
    assert_eq!(before["protection"], "none");
    assert_ne!(admin.json(&["keys", "replace"]).await["id"], before["id"]);

    office.runs("a").await;
    // This client was opened with the old key.
    let (later, _) = office.hold("b").await;
    assert!(admin.approve(&later).await.unwrap_err().to_string().contains("signature is not"));
    office.approved_from(admin, "b").await;
    // Two admissions, the delegation, two approvals and the replacement.
    assert_eq!(verify_signatures(site).await, 6);

    let (bo, url) = (Home::new(), site.url().to_string());
    let invited = admin.json(&["users", "add", "bo", "--role", "approver"]).await;
    bo.sayso(&["login", &url, "--invite", invited["invite"].as_str().unwrap()]).await.ok();
    let anas = admin.json(&["keys", "show"]).await["file"].take();
    let take = ["keys", "replace", "--key", anas.as_str().unwrap()];
    bo.sayso(&take).await.fails(1, "already ana's");
    bo.write("junk", "ssh-ed25519 nonsense");
    bo.sayso(&["keys", "replace", "--key", "junk"]).await.fails(2, "is not an OpenSSH key");
}

#[tokio::test]
async fn a_key_that_has_moved_is_named_again_with_no_change_on_the_server() {
    let office = Office::start("").await;
    let admin = &office.site.admin;
    std::fs::rename(admin.path().join("user.key"), admin.path().join("moved")).unwrap();
    admin.sayso(&["users", "add", "bo", "--role", "admin"]).await.fails(2, "the signing key");
    admin.sayso(&["keys", "replace", "--key", "moved"]).await.ok();
    office.approved_from(admin, "a").await;
    assert!(ledger(&office.site).await.iter().all(|it| it.kind.as_str() != "user.rekeyed"));
}

#[tokio::test]
async fn an_admin_resets_somebody_who_has_lost_their_key() {
    let office = Office::start("").await;
    let (site, url) = (&office.site, office.site.url().to_string());
    let bo = site.person("bo", &["approver"], &["owners"]).await;
    office.approved_from(&bo, "a").await;
    bo.sayso(&["users", "reset", "ana"]).await.fails(1, "admin");
    site.admin.sayso(&["users", "reset", "ana"]).await.fails(1, "last admin");

    let reset = site.admin.json(&["users", "reset", "bo"]).await;
    assert_eq!((&reset["state"], &reset["groups"]), (&json!("invited"), &json!(["owners"])));
    bo.sayso(&["status"]).await.fails(1, "revoked");
    let home = Home::new();
    home.sayso(&["login", &url, "--invite", reset["invite"].as_str().unwrap()]).await.ok();
    office.approved_from(&home, "b").await;
    assert_eq!(verify_signatures(site).await, 7);
}

#[tokio::test]
async fn at_a_terminal_a_new_key_gets_a_passphrase_unless_it_is_left_empty() {
    for (passphrase, protection) in [("correct horse", "passphrase"), ("", "none")] {
        let home = Home::new();
        let mut terminal = home.terminal(&["init", "--user", "ana"]);
        type_passphrase(&terminal, "(empty for none)", passphrase).await;
        if passphrase.is_empty() {
            terminal.shows("any program of yours can read this key").await;
        } else {
            type_passphrase(&terminal, "The same again", passphrase).await;
        }
        assert_eq!(terminal.exit_code().await, 0);
        assert_eq!(home.json(&["keys", "show"]).await["protection"], protection);
    }
}
