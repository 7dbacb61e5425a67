//! Releases of real servers, from the folder in `SAYSO_CATALOGS`: `SERVER/NN-VERSION.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sayso::model::drift::ChangeClass;
use sayso::model::review::ToolStatus;
use sayso::model::source::Source;
use sayso::review::{Catalog, diff_catalogs, scan_definition};
use serde_json::{Value, json};

use super::properties::assert_complete;
use crate::support::{Home, Mock, Site};

fn folder() -> PathBuf {
    std::env::var_os("SAYSO_CATALOGS").expect("run .ci/suites/catalogs.sh").into()
}

fn sorted(folder: PathBuf) -> Vec<PathBuf> {
    let all: BTreeSet<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    all.into_iter().collect()
}

/// Each server's releases, oldest first.
fn servers() -> Vec<Vec<Catalog>> {
    let releases = |server| {
        let files =
            sorted(server).into_iter().filter(|it| it.extension().is_some_and(|it| it == "json"));
        files.map(read).collect()
    };
    sorted(folder()).into_iter().filter(|it| it.is_dir()).map(releases).collect()
}

fn read(file: PathBuf) -> Catalog {
    let source = Source::decode(&file.to_string_lossy(), &std::fs::read(&file).unwrap()).unwrap();
    Catalog::read(&source).unwrap().catalog
}

#[test]
#[ignore = "needs the real catalogs"]
fn every_difference_between_any_two_releases_is_shown() {
    let mut compared = 0;
    for releases in servers() {
        for (old, new) in releases.iter().flat_map(|old| releases.iter().map(move |new| (old, new)))
        {
            let diffs = diff_catalogs(old, new);
            for (name, before) in old.0.iter().filter(|(name, _)| new.0.contains_key(*name)) {
                let changes = diffs.iter().find(|it| it.name == *name).map(|it| it.changes.clone());
                let changes = changes.unwrap_or_default();
                assert_complete(before, &new.0[name], &changes);
                assert!(
                    !changes.iter().any(|it| it.summary.raw().contains("too intricate")),
                    "{name}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 1000);
}

#[test]
#[ignore = "needs the real catalogs"]
fn key_order_and_defaults_are_most_of_what_changes_and_cost_nothing() {
    let (mut rewritten, mut classes) = (0, BTreeMap::<ChangeClass, usize>::new());
    for releases in servers() {
        for (old, new) in releases.iter().zip(releases.iter().skip(1)) {
            let text = |it: &Value| serde_json::to_string(it).unwrap();
            let differs = |(name, it): &(_, &Value)| {
                new.0.get(*name).is_some_and(|now| text(now) != text(it))
            };
            rewritten += old.0.iter().filter(differs).count();
            let changed =
                diff_catalogs(old, new).into_iter().filter(|it| it.status == ToolStatus::Changed);
            changed.for_each(|it| *classes.entry(it.class).or_default() += 1);
        }
    }
    let meant: usize = classes.range(ChangeClass::Wording..).map(|(_, count)| count).sum();
    println!("{rewritten} tools are written differently, {meant} mean something else: {classes:?}");
    assert!((rewritten - meant) * 100 / rewritten >= 40);
}

#[test]
#[ignore = "needs the real catalogs"]
fn at_most_one_real_tool_in_a_hundred_is_high() {
    let (mut tools, mut high, mut medium) = (0, vec![], 0);
    for (_, definition) in servers().into_iter().flatten().flat_map(|release| release.0) {
        let findings = scan_definition(&definition);
        tools += 1;
        medium += usize::from(!findings.is_empty());
        high.extend(findings.into_iter().find(|it| it.is_high()));
    }
    println!("{tools} definitions, {medium} with a finding, {} high", high.len());
    assert!(tools > 300 && high.len() * 100 <= tools, "{high:#?}");
}

#[tokio::test]
#[ignore = "needs the real catalogs"]
async fn the_invalid_tools_of_real_releases_are_named() {
    let home = Home::new();
    let invalid = async |file: &str| {
        let scanned = home.json(&["scan", folder().join(file).to_str().unwrap()]).await;
        scanned["invalid"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["tool"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(invalid("github/03-v0.24.0.json").await, [json!("get_me")]);
    assert_eq!(
        invalid("filesystem-same-version/02-2025.8.21-sdk1.32.3-zod4.6.7.json").await.len(),
        13
    );
    assert_eq!(invalid("keboola/04-v1.76.0.json").await.len(), 0);
}

#[tokio::test]
#[ignore = "needs the real catalogs"]
async fn one_action_accepts_all_that_a_new_release_only_respelled() {
    let release = |file: &str| read(folder().join("github").join(file));
    let (old, new) = (release("06-v1.0.0.json"), release("07-v1.10.1.json"));
    let diffs = diff_catalogs(&old, &new);
    let drifted = diffs.iter().filter(|it| it.status != ToolStatus::Added).count();
    let same = diffs.iter().filter(|it| it.class == ChangeClass::Equivalent).count();
    let mock = Mock::start(&[]).await;
    mock.set_tools(old.0.into_values().collect());
    let site = Site::start(&mock.config()).await;
    let confirmed = async |command: &[&str]| {
        let plan = site.admin.json(&[command, &["--dry-run"]].concat()).await;
        site.admin.json(&[command, &["--digest", plan["digest"].as_str().unwrap()]].concat()).await
    };
    // The profile's look-ups would make a tool drift with another.
    site.admin.write("plain.toml", "owner = 'owners'");
    confirmed(&["capabilities", "adopt", "mock", "--template", "plain.toml"]).await;
    let agent = site.agent(json!({})).await;
    let served = agent.tools().await.len() - (drifted - same);

    mock.set_tools(new.0.into_values().collect());
    site.admin.client.refresh_providers().await.unwrap();
    assert_eq!(agent.tools().await.len(), served);
    let accept = ["drift", "accept", "--provider", "mock", "--up-to", "equivalent", "--carry-over"];
    let batch = confirmed(&accept).await;
    assert_eq!(batch["items"].as_array().unwrap().len(), same);
    assert_eq!(site.admin.json(&["drift", "list"]).await.as_array().unwrap().len(), drifted - same);
    assert_eq!(agent.tools().await.len(), served);
    assert!(same * 2 > drifted);
    assert!(site.admin.client.verify_ledger(|_, _| {}).await.unwrap().ok);
}
