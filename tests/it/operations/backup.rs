//! `sayso backup`

use std::os::unix::fs::PermissionsExt;

use tokio_util::sync::CancellationToken;

use super::{at, scene};
use crate::support::{Database, Home, Site, until};

#[tokio::test]
async fn a_backup_taken_under_load_is_a_home_that_serves() {
    let (mock, mut site, mut agent) = scene("").await;
    let copy = Home::new();
    let backup = ["backup", copy.path().to_str().unwrap()];
    if matches!(site.database, Database::Postgres(_)) {
        site.admin.sayso(&backup).await.fails(2, "pg_dump");
        return;
    }
    let held = agent.call("write", at("a")).await.is("held").id();
    let done = CancellationToken::new();
    let load = async {
        while !done.is_cancelled() {
            agent.call("read", at("a")).await.is("allowed");
        }
    };
    let backing_up = async {
        let _done = done.drop_guard_ref();
        until("some load", async || mock.calls("read").len() > 5).await;
        site.admin.json(&backup).await
    };
    let ((), made) = tokio::join!(load, backing_up);
    site.admin.sayso(&backup).await.fails(2, "already there");
    site.stop().await;

    for entry in copy.path().read_dir().unwrap() {
        let entry = entry.unwrap();
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
    let database = Database::sqlite(copy.path());
    let lines = database.ledger().await;
    assert_eq!(made["records"], lines.len());
    assert!(site.database.ledger().await.starts_with(&lines));

    let mut restored = Site::in_home(copy, database);
    restored.serve().await;
    agent.url = restored.url();
    agent.call("read", at("a")).await.denied("stopped");
    let stops = restored.admin.json(&["stops", "list"]).await;
    restored.admin.sayso(&["stops", "lift", stops[0]["id"].as_str().unwrap()]).await.ok();
    agent.call("read", at("a")).await.is("allowed");
    assert_ne!(agent.call("write", at("a")).await.is("held").id(), held);
    restored.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_backup_of_a_broken_ledger_is_kept_and_said_to_be_broken() {
    let home = Home::new();
    home.sayso(&["backup", "first"]).await.fails(2, "not a server's home");
    home.sayso(&["init", "--user", "ana"]).await.ok();
    home.sayso(&["backup", "deep/first"]).await.ok();
    let edit = "UPDATE ledger SET line = REPLACE(line, 'registry', 'Registry') WHERE seq = 1";
    Database::sqlite(home.path()).query(edit).await;
    home.sayso(&["backup", "second"]).await.fails(1, "").shows(&["broken at record 2"]);
    assert!(home.path().join("second/sayso.db").exists());
}

#[tokio::test]
async fn a_backup_has_the_key_in_force_and_no_login_to_another_registry() {
    let (site, other) = tokio::join!(Site::start(""), Site::start(""));
    if matches!(site.database, Database::Postgres(_)) {
        site.admin.sayso(&["backup", "copy"]).await.fails(2, "pg_dump");
        return;
    }
    site.admin.sayso(&["keys", "replace"]).await.ok();
    let invited = other.admin.json(&["users", "add", "bo", "--role", "approver"]).await;
    let (url, invite) = (other.url(), invited["invite"].as_str().unwrap());
    site.admin.sayso(&["login", url.as_str(), "--invite", invite]).await.ok();
    site.admin.sayso(&["backup", "copy"]).await.ok();

    let copy = site.admin.path().join("copy");
    let logins = sayso::client::Logins::load(&copy).unwrap();
    assert_eq!(logins.registries.len(), 1);
    let key = &logins.current().unwrap().signing_key;
    assert!(copy.join(key).exists() && !copy.join("user.key").exists(), "{key:?}");
}
