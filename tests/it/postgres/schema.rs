//! Migrations, and the move from SQLite.

use std::sync::Arc;

use futures_util::future::join_all;
use sayso::model::time::SystemClock;
use sayso::store::Store;
use serde_json::json;

use super::Pair;
use crate::operations::at;
use crate::support::{Database, Home, Mock, Ran, Site, contract};

async fn empty_database() -> (Database, String) {
    match Database::fresh(Home::new().path()).await {
        Database::Postgres(url) => (Database::Postgres(url.clone()), url.into()),
        Database::Sqlite(_) => panic!("set SAYSO_TEST_POSTGRES"),
    }
}

fn sqlite_site(home: Home) -> Site {
    let database = Database::sqlite(home.path());
    Site::in_home(home, database)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_migrate_once() {
    let (database, _) = empty_database().await;
    let location = database.location();
    for opened in join_all((0..8).map(|_| Store::open(&location, Arc::new(SystemClock)))).await {
        opened.unwrap().close().await;
    }
    assert_eq!(database.query("SELECT hash FROM head").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_schema_stops_an_older_replica_running_or_starting() {
    let Pair { mock, mut sites, agents } = Pair::start("").await;
    sites[1].stop().await;
    sites[0].database.query("INSERT INTO migrations VALUES (99)").await;
    agents[0].call("read", at("a")).await.denied("store-unavailable");
    assert_eq!(sites[0].get("readyz").await.unwrap().status(), 503);
    sites[1].admin.sayso(&["serve"]).await.fails(2, "run a newer sayso");
    assert!(mock.received().is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_home_moves_with_every_table_and_carries_on() {
    let (mock, home) = (Mock::start(&["read", "write"]).await, Home::new());
    let config = format!(
        "\u{feff}# Ours.\r\nlisten = \"127.0.0.1:0\"\nhold_for = \"0s\"\n{}",
        mock.config()
    );
    home.write("sayso.toml", config);
    home.sayso(&["init", "--user", "ana"]).await.ok();
    let mut site = sqlite_site(home);
    site.serve().await;
    site.admit(&contract("read", "read")).await;
    site.admit(&contract("write", "write")).await;
    let agent = site.agent(json!({})).await;
    let odd = json!({"path": "é漢😀 \"'\\ \u{0}\n", "n": u64::MAX});
    // Together, more than one statement of the copy takes.
    for _ in 0..6 {
        agent.call("read", at("x".repeat(100_000))).await.is("allowed");
    }
    let held = agent.call("write", odd.clone()).await.is("held").id();

    site.admin.sayso(&["audit", "verify"]).await.ok();

    let (target, url) = empty_database().await;
    let migrate = async |site: &Site| {
        let mut command = site.admin.command(&["migrate", "--to", "${MOVED_TO}"]);
        Ran::of(command.env("MOVED_TO", &url)).await
    };
    migrate(&site).await.fails(2, "stop the server first");
    site.stop().await;

    // A table that only one side has must not be left behind in silence.
    let later = "CREATE TABLE later (n BIGINT, \"end\" TEXT)";
    site.database.query(later).await;
    site.database.query("INSERT INTO later VALUES (9007199254740993, NULL), (NULL, '{}')").await;
    migrate(&site).await.fails(2, "nothing was moved: in the table later");
    assert!(target.ledger().await.is_empty());
    target.query(later).await;

    // More rows than the copy reads at a time, with gaps among their keys.
    let many = "CREATE TABLE many (n BIGINT PRIMARY KEY)";
    let fill = "WITH RECURSIVE up (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM up LIMIT 2001) \
        INSERT INTO many SELECT n * 3 FROM up";
    target.query(many).await;
    site.database.query(many).await;
    site.database.query(fill).await;

    let (before, unmoved) = (site.database.ledger().await, site.admin.read("sayso.toml"));
    migrate(&site).await.ok().shows(&[&format!("all {} ledger records", before.len())]);
    assert_eq!(target.ledger().await, before);
    let old = Database::Sqlite(site.admin.path().join("sayso.db.moved"));
    for table in old.query("SELECT name FROM sqlite_master WHERE type = 'table'").await {
        let count = format!("SELECT CAST(COUNT(*) AS TEXT) FROM {table}");
        assert_eq!(target.query(&count).await, old.query(&count).await, "{table}");
    }
    assert_eq!(target.query("SELECT CAST(COUNT(*) AS TEXT) FROM many").await, ["2001"]);
    let cells = "SELECT COALESCE(CAST(n AS TEXT), \"end\") FROM later ORDER BY 1";
    assert_eq!(target.query(cells).await.len(), 2);
    assert!(target.query(cells).await.contains(&"9007199254740993".to_owned()));
    migrate(&site).await.fails(2, "PostgreSQL already");

    // As if it had been cut short between the commit and the edit of the file.
    site.admin.write("sayso.toml", unmoved);
    let file = |name: &str| site.admin.path().join(name);
    std::fs::rename(file("sayso.db.moved"), file("sayso.db")).unwrap();
    migrate(&site).await.ok();
    let config = site.admin.read("sayso.toml");
    assert!(config.starts_with("database = \"${MOVED_TO}\"\n# Ours.\n"), "{config}");

    site.admin.write("sayso.toml", config.replace("${MOVED_TO}", &url));
    site.serve().await;
    site.admin.approve(&held).await.unwrap();
    assert_eq!(agent.call("write", odd.clone()).await.is("allowed").id(), held);
    assert_eq!(mock.calls("write"), [odd]);
    site.admin.sayso(&["audit", "verify"]).await.ok();
    assert!(target.unbroken_ledger().await.len() > before.len());
    assert!(!site.admin.path().join("sayso.db").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_move_overwrites_no_registry_and_takes_no_broken_ledger() {
    let ((target, url), homes) = (empty_database().await, [Home::new(), Home::new()]);
    for home in &homes {
        home.sayso(&["init", "--user", "ana"]).await.ok();
    }
    let [broken, sound] = &homes;
    Database::sqlite(broken.path()).query("DELETE FROM ledger WHERE seq = 2").await;
    broken.sayso(&["migrate", "--to", &url]).await.fails(2, "record 2");
    sound.sayso(&["migrate", "--to", "sayso.db"]).await.fails(2, "postgres://");
    sound.sayso(&["migrate", "--to", &url]).await.ok();
    let ledger = target.ledger().await;
    broken.sayso(&["migrate", "--to", &url]).await.fails(2, "already holds the registry");
    assert_eq!(target.ledger().await, ledger);
    assert!(
        broken.path().join("sayso.db").exists() && !broken.read("sayso.toml").contains("postgres:")
    );
}
