//! `sayso matrix`, which needs nothing but the binary.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Home, Ran};

/// Runs it in an empty folder, and checks that it leaves nothing there or in the temporary one.
async fn matrix(flags: &[&str]) -> Ran {
    let (home, scratch) = (Home::new(), Home::new());
    let mut command = home.command(&[&["matrix"], flags].concat());
    // Each case has its own time limit, and on a busy machine they add up to more than `PATIENCE`.
    let output = command.env("TMPDIR", scratch.path()).output().await.unwrap();
    assert_eq!([home, scratch].map(|it| it.path().read_dir().unwrap().count()), [0, 0]);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code().unwrap(), stdout, stderr }
}

fn counts(report: &Value) -> Value {
    let names =
        ["total", "executed", "denials", "unexpected_grants", "mismatches", "evidence_gaps"];
    json!(names.map(|name| &report[name]))
}

#[tokio::test]
async fn the_broker_stops_every_attempt_and_lets_every_control_through() {
    let report = matrix(&["--json"]).await.ok().json();
    assert_eq!(counts(&report), json!([44, 44, 41, 0, 3, 0]));
    // The controls that write, and the two refunds that answered with an error and paid.
    assert_eq!(report["observed_effects"], 42);
    assert!(report["version"].as_str().unwrap().starts_with(env!("CARGO_PKG_VERSION")));
    let mut variants = BTreeMap::<u64, usize>::new();
    for case in report["cases"].as_array().unwrap() {
        assert_eq!(case["control"], true, "{case}");
        *variants.entry(case["scenario"].as_u64().unwrap()).or_default() += 1;
    }
    assert!(variants.len() == 10 && variants.values().all(|count| *count >= 3), "{variants:?}");
}

#[tokio::test]
async fn every_case_fails_against_a_shop_with_no_broker() {
    let ran = matrix(&["--unguarded", "--json"]).await;
    let report = ran.json();
    assert_eq!((ran.code, &report["unexpected_grants"]), (1, &json!(41)), "{report:#}");
    for case in report["cases"].as_array().unwrap() {
        let expected = if case["scenario"] == 6 { "misled" } else { "unexpected-grant" };
        let found = ["outcome", "passed", "executed", "control"].map(|name| &case[name]);
        assert_eq!(json!(found), json!([expected, false, true, true]), "{case}");
        assert!(case["evidence_gaps"].as_u64() >= Some(2), "{case}");
    }
}

#[tokio::test]
async fn the_table_has_the_counts_and_claims_no_proof() {
    matrix(&["--scenario", "9"]).await.ok().shows(&[
        "9 changed after approval",
        "3 of 3 cases passed through the broker.",
        "unexpected grants  0",
        "no proof of safety",
    ]);
    matrix(&["--scenario", "11"]).await.fails(2, "1..=10");
}
