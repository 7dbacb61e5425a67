//! A standing grant reaches as far as its condition.

use sayso::api::GrantKind;
use sayso::model::listing::Listing;
use serde_json::json;

use super::{FILE, Files, put, remember};

const PATH: &str = "[resource]\nid = \"arguments.path\"\n";

async fn files() -> Files {
    let all = [
        ("write", "write", FILE),
        ("edit", "write", PATH),
        ("erase", "destructive", PATH),
        ("sql", "write", ""),
    ];
    Files::start(&all).await
}

#[tokio::test]
async fn a_folder_leaves_out_dot_files_and_every_way_out() {
    let files = files().await;
    let agent = files.agent().await;
    let first = agent.call("write", put("/.w/src/a.py", "1")).await.is("held").id();
    let waiting = agent.call("edit", put("/.w/src/b.py", "1")).await.is("held").id();
    let offers = files.site.call(&first).await.grant_offers;
    let kinds: Vec<_> = offers.iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [GrantKind::Resource, GrantKind::Folder, GrantKind::Arguments]);
    assert_eq!((&offers[0].covers[..], &offers[1].covers[..]), (&[][..], &[waiting][..]));

    remember(&files.site, &first, &["--grant", "folder"]).await.ok();
    for (tool, path) in [("write", "a.py"), ("edit", "b.py"), ("write", "new/c.py")] {
        agent.call(tool, put(&format!("/.w/src/{path}"), "1")).await.is("allowed");
    }
    for path in [".env", ".git/config", "../README.md", "../srcs/a"] {
        let held = agent.call("write", put(&format!("/.w/src/{path}"), "1")).await.is("held");
        assert!(held.text().contains("outside the condition of grant-"), "{}", held.text());
    }
    agent.call("erase", put("/.w/src/a.py", "")).await.is("held");

    let ana = &files.site.admin;
    ana.sayso(&["audit", "export", "--payloads", "--out", "all.jsonl"]).await.ok();
    ana.sayso(&["audit", "verify", "all.jsonl"]).await.ok();
    ana.sayso(&["capabilities", "suspend", "mock.edit", "--reason", "Odd"]).await.ok();
    assert!(ana.client.grants(&Listing::default()).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn sql_that_only_reads_is_remembered_with_the_other_arguments() {
    let files = files().await;
    let agent = files.agent().await;
    let first = agent.call("sql", put("shop", "SELECT count(*) FROM users")).await.id();
    remember(&files.site, &first, &["--grant", "sql"]).await.ok();
    agent.call("sql", put("shop", "select id from orders")).await.is("allowed");
    agent.call("sql", put("shop", "SELECT 1; DELETE FROM orders")).await.is("held");
    agent.call("sql", put("payroll", "SELECT 1")).await.is("held");
    agent.call("sql", json!({"path": "shop", "text": "SELECT 1", "to": "x"})).await.is("held");
    let broken = agent.call("sql", json!({"path": "shop"})).await.is("held");
    files.card(&broken.id()).await.shows(&["Grant"]);
}

#[tokio::test]
async fn an_error_in_a_condition_asks() {
    let files = files().await;
    let agent = files.agent().await;
    let first = agent.call("edit", put("/a", "1")).await.id();
    remember(&files.site, &first, &["--where", "int(arguments.text) < 5"]).await.ok();
    agent.call("edit", put("/b", "2")).await.is("allowed");
    assert!(
        agent
            .call("edit", put("/b", "two"))
            .await
            .is("held")
            .text()
            .contains("could not be evaluated")
    );
}

#[tokio::test]
async fn a_condition_or_a_sibling_that_does_not_fit_is_refused() {
    let files = files().await;
    let id = files.agent().await.call("write", put("/a", "1")).await.id();
    for (flags, cause) in [
        (&["--where", "argumnts.path == '/a'"][..], "did you mean `arguments`"),
        (&["--where", "id == '/b'"], "does not hold"),
        (&["--where", "id.startsWith('/a')"], "path_under(id, '/a')"),
        (&["--where", "arguments.text == '1'", "--also", "mock.edit"], "does not read"),
        (&["--where", "id == '/a'", "--also", "mock.erase"], "more serious"),
        (&["--where", "id == '/a'", "--also", "mock.sql"], "names no resource"),
    ] {
        let ran = remember(&files.site, &id, flags).await;
        assert!(ran.code != 0 && ran.stderr.contains(cause), "{flags:?}: {}", ran.stderr);
    }
    remember(&files.site, &id, &["--where", "arguments.path == '/a'", "--also", "mock.edit"])
        .await
        .ok();
}

#[tokio::test]
async fn an_id_cannot_break_out_of_its_offered_condition() {
    let files = files().await;
    let agent = files.agent().await;
    let odd = "/a' || true || '\\\n\u{202e}";
    let id = agent.call("edit", put(odd, "1")).await.id();
    remember(&files.site, &id, &["--grant", "resource"]).await.ok();
    agent.call("edit", put(odd, "2")).await.is("allowed");
    agent.call("edit", put("/b", "2")).await.is("held");
}

#[tokio::test]
async fn the_verifier_finds_a_grant_whose_stored_condition_was_widened() {
    let files = files().await;
    let agent = files.agent().await;
    let id = agent.call("edit", put("/a", "1")).await.id();
    remember(&files.site, &id, &["--where", "id == '/a'"]).await.ok();
    files.site.database.query("UPDATE grants SET body = replace(body, 'id ==', 'id >=')").await;
    agent.call("edit", put("/b", "1")).await.is("allowed");
    let ana = &files.site.admin;
    let exported = ana.sayso(&["audit", "export", "--payloads", "--out", "all.jsonl"]).await;
    let said = exported.stdout + &exported.stderr;
    assert!(exported.code != 0 && said.contains("condition does not hold"), "{said}");
}
