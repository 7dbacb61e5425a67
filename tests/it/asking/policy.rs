//! Seeing what a policy would do before it is applied.

use serde_json::json;

use super::{Files, put};

#[tokio::test]
async fn a_like_that_seems_to_confine_is_refused_with_the_safe_form() {
    let files = Files::start(&[("write", "write", "")]).await;
    let ana = &files.site.admin;
    let apply = async |test: &str| {
        let when = format!("context.arguments has text && context.arguments.text like {test:?}");
        ana.write("p.cedar", format!("permit (principal, action, resource) when {{ {when} }};"));
        ana.sayso(&["policy", "apply", "p.cedar"]).await
    };
    for (pattern, safe) in [
        ("src/*", "path_under(arguments.text, 'src')"),
        ("/srv/app/*.py", "'/srv/app') && arguments.text.endsWith('.py')"),
        ("/srv/app*", "path_under(arguments.text, '/srv/app')"),
        ("file:///srv/*", "path_under(arguments.text, 'file:///srv')"),
        ("SELECT *", "sql_reads_only(arguments.text)"),
        ("select*", "sql_reads_only(arguments.text)"),
    ] {
        let ran = apply(pattern).await;
        assert!(ran.code != 0 && ran.stderr.contains(safe), "{pattern}: {}", ran.stderr);
    }
    apply("*goodwill*").await.ok();
    let bare = r#"when { context.arguments has path && context.arguments.path like "src*" }"#;
    ana.write("p.cedar", format!("permit (principal, action, resource) {bare};"));
    ana.sayso(&["policy", "apply", "p.cedar"]).await.fails(1, "path_under(arguments.path, 'src')");
    apply("update *").await.ok();
    apply("https://example.com/*").await.ok();
    let unless = r#"unless { context.arguments has text && context.arguments.text like "src/*" }"#;
    ana.write("p.cedar", format!("permit (principal, action, resource) {unless};"));
    ana.sayso(&["policy", "apply", "p.cedar"]).await.ok();
}

#[tokio::test]
async fn policy_reaches_the_safe_tests_through_facts() {
    let facts = "[resource]\nid = 'arguments.path'\nfacts = { reads_only = 'sql_reads_only(arguments.text)' }";
    let files = Files::start(&[("sql", "write", facts)]).await;
    let agent = files.agent().await;
    agent.call("sql", put("old", "SELECT 1")).await.is("held");
    files.site.clock.advance("3h");
    for n in 0..205 {
        let text = if n < 3 { "DROP TABLE a" } else { "SELECT 1" };
        agent.call("sql", put(&format!("db{n}"), text)).await;
        if n == 150 {
            files.site.clock.advance("61m");
        }
    }
    let policy =
        "@id(\"selects\") permit (principal, action, resource) when { context.facts.reads_only };";
    let ana = &files.site.admin;
    ana.write("p.cedar", policy);
    let since =
        (sayso::model::time::Clock::now(&*files.site.clock) - "2h".parse().unwrap()).to_string();
    let report = ana.json(&["policy", "test", "p.cedar", "--since", &since]).await;
    assert_eq!(report["by_rule"]["selects"], json!({"flow": 202, "ask": 0, "denied": 0}));
    assert_eq!(report["total"]["denied"], 3);
    ana.sayso(&["policy", "apply", "p.cedar"]).await.ok().shows(&["would be allowed", "selects"]);
    agent.call("sql", put("new", "SELECT 1")).await.is("allowed");
    agent.call("sql", put("new", "SELECT 1; DELETE FROM a")).await.denied("policy-forbids");
}
