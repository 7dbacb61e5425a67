//! Skills are pinned, reviewed and checked, and grant nothing.

use sayso::api::AsSeen;
use serde_json::{Value, json};

use super::{POISON, ask, assert_stale, column, run, text};
use crate::support::{Home, Mock, Ran, Site, contract};

const MANIFEST: &str = "---\nname: refunds\ndescription: Refunds an order.\n---\nLook first.\n";

async fn scene() -> Site {
    let site = Site::start("").await;
    site.admin.write("refunds/SKILL.md", MANIFEST);
    site.admin.write("refunds/scripts/sum.py", "print(1)\n");
    site
}

async fn admit(home: &Home, proposed: &Value, flags: &str) -> Ran {
    run(home, &format!("skills admit refunds --digest {}{flags}", text(&proposed["digest"]))).await
}

async fn verify(home: &Home) -> (i32, Value) {
    let ran = run(home, "skills verify refunds --json").await;
    (ran.code, ran.json()["state"].take())
}

#[tokio::test]
async fn a_folder_verifies_only_while_it_is_the_admitted_one() {
    let site = scene().await;
    let ana = &site.admin;
    assert_eq!(verify(ana).await, (1, json!("unadmitted")));
    let first = ask(ana, "skills propose refunds").await;
    assert_eq!(ask(ana, "skills propose refunds/").await["digest"], first["digest"]);
    assert_eq!(verify(ana).await, (1, json!("unadmitted")));
    run(ana, "skills admit refunds").await.fails(1, "--digest");
    admit(ana, &first, "").await.ok();
    admit(ana, &first, "").await.fails(1, "only a proposed skill");
    assert_eq!(verify(ana).await, (0, json!("admitted")));

    ana.write("refunds/SKILL.md", MANIFEST.replace("Look first", "Pay first"));
    ana.write("refunds/.hidden", [0xff, 0, 1]);
    std::fs::remove_file(ana.path().join("refunds/scripts/sum.py")).unwrap();
    let report = run(ana, "skills verify refunds --json").await.json();
    assert_eq!(column(&report["changes"], "status"), ["added", "changed", "removed"]);
    let second = ask(ana, "skills propose refunds").await;
    assert_eq!(verify(ana).await, (1, json!("changed")));
    let diff = ["- Look first.", "+ Pay first.", "- print(1)", ".hidden is binary"];
    run(ana, "skills show refunds").await.ok().shows(&diff);
    admit(ana, &first, "").await.fails(1, "stale");
    admit(ana, &second, "").await.ok();
    assert_eq!(verify(ana).await, (0, json!("admitted")));

    ana.write("refunds/more.md", "More.");
    ask(ana, "skills propose refunds").await;
    run(ana, "skills reject refunds --reason long").await.ok();
    assert_eq!(
        column(&ask(ana, "skills list --all").await, "state"),
        ["retired", "admitted", "retired"]
    );
    std::fs::remove_file(ana.path().join("refunds/more.md")).unwrap();
    run(ana, "skills revoke refunds --reason unsafe").await.ok();
    assert_eq!(run(ana, "skills verify refunds").await.shows(&["retired: unsafe"]).code, 1);
    run(ana, "skills revoke refunds --reason unsafe").await.fails(1, "already retired");
    assert_eq!(ask(ana, "skills list").await, json!([]));
}

#[tokio::test]
async fn allowed_tools_grant_nothing() {
    let mock = Mock::start(&["read", "write", "wipe", "secret"]).await;
    let site = Site::start(&mock.config()).await;
    for (tool, effect) in [("read", "read"), ("write", "write"), ("wipe", "destructive")] {
        site.admit(&contract(tool, effect)).await;
    }
    let terms = json!({"capabilities": ["mock.read", "mock.write"], "workflow": "support"});
    let earlier = site.agent(terms.clone()).await;
    let asking =
        MANIFEST.replace("order.\n", "order.\nallowed-tools: write wipe secret mock.wipe *\n");
    site.admin.write("refunds/SKILL.md", asking);
    let proposed =
        ask(&site.admin, "skills propose refunds --capability * --workflow support").await;
    admit(&site.admin, &proposed, "").await.ok().shows(&["which grants nothing"]);

    for agent in [earlier, site.agent(terms).await] {
        assert_eq!(agent.tools().await, ["read", "write"]);
        agent.call("write", json!({})).await.is("held");
        for tool in ["wipe", "secret"] {
            assert_eq!(agent.call(tool, json!({})).await.error_code(), Some(-32602));
        }
    }
    assert!(mock.received().is_empty());
}

#[tokio::test]
async fn it_records_the_versions_and_workflows_that_it_was_qualified_with() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    let read = format!("{}workflows = ['support']\n", contract("read", "read"));
    let version = site.admit(&read).await.capability.digest;
    ana.write("refunds/SKILL.md", MANIFEST);
    run(ana, "skills propose refunds --capability shop.*").await.fails(1, "no admitted capability");
    let propose = "skills propose refunds --capability mock.* --workflow";
    run(ana, &format!("{propose} sales")).await.fails(1, "not qualified for the workflow sales");
    let proposed = ask(ana, &format!("{propose} support")).await;
    assert_eq!(proposed["capabilities"], json!({"mock.read": version}));
    assert_eq!(proposed["workflows"], json!(["support"]));

    site.admit(&format!("{read}timeout = '9s'")).await;
    admit(ana, &proposed, "").await.fails(1, "mock.read has changed");
    admit(ana, &ask(ana, &format!("{propose} support")).await, "").await.ok();
    run(ana, "capabilities revoke mock.read --reason gone").await.ok();
    run(ana, "skills verify refunds").await.ok().shows(&["mock.read is no longer the version"]);
}

#[tokio::test]
async fn every_file_is_scanned_and_shown_as_text() {
    let site = scene().await;
    let ana = &site.admin;
    ana.write("refunds/notes.md", [b"\xff [a](../other.md) \x1b[2J ", POISON.as_bytes()].concat());
    let proposed = ask(ana, "skills propose refunds").await;
    assert_eq!(proposed["findings"][0]["path"], "notes.md");
    let shown =
        run(ana, "skills show refunds").await.shows(&["\\u{1b}[2J", "../other.md, which is not"]);
    assert!(!shown.stdout.contains('\x1b'));
    admit(ana, &proposed, "").await.fails(1, "--waive");
    assert_eq!(verify(ana).await.0, 1);
    admit(ana, &proposed, " --waive quoted").await.ok().shows(&["quoted"]);
}

#[tokio::test]
async fn a_manifest_is_checked_against_the_specification() {
    let site = scene().await;
    let long = format!("description: {}", "x".repeat(1025));
    for (right, wrong, cause) in [
        ("name: refunds", "name: Refunds", "SKILL.md:2: name: "),
        ("name: refunds", "name: re--funds", "single hyphens"),
        ("name: refunds", "name: other", "must be the folder's name"),
        ("name: refunds\n", "", "name: is missing"),
        ("description: Refunds an order.", "description:", "SKILL.md:3: description: "),
        ("description: Refunds an order.", &long, "and has 1025"),
        ("Refunds an order.", "Use when: asked", "put the value in quotes"),
        ("name: ", "name:\u{a0}", "no-break space"),
        ("order.\n", "order.\nname: again\n", "SKILL.md:4: "),
        ("\n---\n", "\n", "no closing ---"),
        ("---\nname", "name", "must begin with"),
    ] {
        site.admin.write("refunds/SKILL.md", MANIFEST.replace(right, wrong));
        run(&site.admin, "skills propose refunds").await.fails(1, cause);
    }
    let usual = "\u{feff}---\r\nname: refunds\r\ndescription: >\r\n  Refunds\r\n  an order.\r\n\
        metadata:\r\n  version: 1.0\r\nallowed-tools: [Read, Grep]\r\nmodel: any\r\n---\r\n";
    site.admin.write("refunds/SKILL.md", usual);
    let proposed = ask(&site.admin, "skills propose refunds").await;
    assert_eq!(proposed["description"], "Refunds an order.");
    assert_eq!(
        (&proposed["allowed_tools"], &proposed["findings"]),
        (&json!("Read Grep"), &json!([]))
    );
    run(&site.admin, "skills propose refunds/scripts").await.fails(1, "scripts has no SKILL.md");
    site.admin.write("refunds/big", vec![0; 6_000_000]);
    run(&site.admin, "skills propose refunds").await.fails(1, "at most 6000000 bytes");
}

#[cfg(unix)]
#[tokio::test]
async fn no_link_leads_outside_the_folder() {
    let site = scene().await;
    let ana = &site.admin;
    let link = |name: &str, target: &str| {
        let path = ana.path().join("refunds").join(name);
        let _ = std::fs::remove_file(&path);
        std::os::unix::fs::symlink(target, path).unwrap();
    };
    link("scripts/top", "..");
    link("link", "scripts/sum.py");
    admit(ana, &ask(ana, "skills propose refunds").await, "").await.ok();
    link("link", "SKILL.md");
    assert_eq!(verify(ana).await, (1, json!("changed")));

    let outside = ana.write("outside.txt", "x");
    for target in ["../outside.txt", outside.to_str().unwrap(), "scripts/top/../outside.txt"] {
        link("link", target);
        for command in ["propose", "verify"] {
            run(ana, &format!("skills {command} refunds")).await.fails(1, "leads outside");
        }
    }
}

#[tokio::test]
async fn reviewers_decide_operators_revoke_and_a_backend_verifies() {
    let site = scene().await;
    let proposed = ask(&site.admin, "skills propose refunds").await;
    assert_eq!(ask(&site.admin, "status").await["counts"]["admissions"], 1);
    let operator = site.person("olu", &["operator"], &[]).await;
    let backend = site.person("app", &["issuer"], &[]).await;
    for person in [&operator, &backend] {
        person.write("refunds/SKILL.md", MANIFEST);
        person.write("refunds/scripts/sum.py", "print(1)\n");
        run(person, "skills propose refunds").await.fails(1, "reviewer role");
        admit(person, &proposed, "").await.fails(1, "this action needs the");
    }
    admit(&site.admin, &proposed, "").await.ok();
    assert_eq!(verify(&backend).await.0, 0);
    run(&backend, "skills revoke refunds --reason r").await.fails(1, "this action needs the");
    run(&operator, "skills revoke refunds --reason r").await.ok();
    assert_eq!(verify(&backend).await.0, 1);
}

#[tokio::test]
async fn a_decision_that_names_another_version_changes_nothing() {
    let site = scene().await;
    let (ana, id) = (&site.admin, &"refunds".parse().unwrap());
    let seen = |skill: Value| AsSeen::new(text(&skill["digest"]).parse().unwrap(), "No.".into());
    let old = seen(ask(ana, "skills propose refunds").await);
    ana.write("refunds/scripts/sum.py", "print(2)\n");
    let new = seen(ask(ana, "skills propose refunds").await);
    assert_stale(ana.client.reject_skill(id, old.clone()).await);
    assert_stale(ana.client.revoke_skill(id, old).await);
    ana.client.reject_skill(id, new).await.unwrap();
}
