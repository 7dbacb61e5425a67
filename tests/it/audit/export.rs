use sayso::ledger::{Trust, Verifier};
use sayso::model::digest::Digest;
use sayso::model::signature::{PublicKey, generate_key};
use sayso::model::text::is_hidden;
use serde_json::{Value, json};

use super::{Story, at, file, first, records, relink};
use crate::support::{Home, Ran};

#[tokio::test]
async fn an_export_is_the_stored_lines_and_a_final_checkpoint() {
    let story = Story::told().await;
    let lines = story.export(&[]).await;
    let (last, stored) = lines.split_last().unwrap();
    assert_eq!(stored, &story.site.database.ledger().await[..stored.len()]);
    assert_eq!(serde_json::from_str::<Value>(last).unwrap()["data"]["final"], true);
    assert!(!file(&lines).contains("salary-of-ines"));
    assert!(!lines.concat().chars().any(is_hidden));
    let mut prev = Digest::ZERO;
    for (line, record) in lines.iter().zip(records(&lines)) {
        assert_eq!(record["prev"], prev.to_string());
        prev = Digest::of_bytes(line.as_bytes());
    }

    let verdict = story.verdict(file(&lines)).await;
    let counts = ["records", "signatures", "dispatches", "approved"].map(|name| &verdict[name]);
    assert_eq!(json!(counts), json!([stored.len(), 7, 4, 3]), "{verdict}");
    let ana = &story.site.admin;
    assert_eq!(ana.json(&["audit", "verify"]).await["dispatches"], 4);
    ana.sayso(&["audit", "verify", "ledger.jsonl"]).await.ok().shows(&["Verified"]);
    story.bo.sayso(&["audit", "export", "--out", "x"]).await.fails(1, "auditor");
    assert!(!story.bo.path().join("x").exists());
}

#[tokio::test]
async fn an_edited_removed_reordered_relinked_or_cut_off_export_fails_at_the_record() {
    let story = Story::told().await;
    let lines = story.export(&[]).await;
    let parsed = records(&lines);
    let (denied, inner) = (first(&parsed, "call.denied"), first(&parsed, "checkpoint"));
    let changed = async |change: &dyn Fn(&mut Vec<String>)| {
        let mut lines = lines.clone();
        change(&mut lines);
        story.fault(&lines).await
    };
    let edit =
        |lines: &mut Vec<String>| lines[denied] = lines[denied].replace("unknown-", "known-");
    assert_eq!(changed(&edit).await, (denied + 1, "link".into()));
    assert_eq!(changed(&|it| drop(it.remove(denied))).await, (denied + 1, "order".into()));
    assert_eq!(changed(&|it| it.swap(denied, denied + 1)).await, (denied + 1, "order".into()));
    assert_eq!(changed(&|it| drop(it.remove(0))).await, (1, "order".into()));
    assert_eq!(changed(&|it| drop(it.pop())).await, (lines.len(), "end".into()));
    assert_eq!(changed(&|it| it.truncate(inner + 1)).await, (inner + 2, "end".into()));
    assert_eq!(changed(&|it| it.clear()).await, (1, "end".into()));
    assert_eq!(changed(&|it| it.push(it[3].clone())).await, (lines.len() + 1, "end".into()));

    let mut without = parsed.clone();
    without.remove(denied);
    assert_eq!(story.fault(&relink(without)).await, (inner, "checkpoint".into()));
    let mut promoted = parsed[..=inner].to_vec();
    promoted[inner]["data"]["final"] = json!(true);
    let promoted = [&lines[..inner], &[promoted[inner].to_string()]].concat();
    assert_eq!(story.fault(&promoted).await, (inner + 1, "checkpoint".into()));
}

#[tokio::test]
async fn no_byte_of_the_last_lines_can_change() {
    let story = Story::told().await;
    let lines = story.export(&[]).await;
    // Signatures are slow in a debug build, so this takes the shortest ledger that there is.
    let key = sayso::server::home::read_key(story.site.admin.path()).unwrap();
    let bytes = file(&super::forged::sign(records(&lines[..1]), &key)).into_bytes();
    let passes = |bytes: &[u8], step: usize| {
        let trust =
            Trust { key: key.public(), remembered: vec![], is_current: false, payloads: true };
        let mut verifier = Verifier::new(trust);
        bytes.chunks(step).for_each(|chunk| verifier.feed(chunk));
        verifier.finish().ok
    };
    assert!(passes(&bytes, 1) && passes(&bytes, 4096));
    for index in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[index] ^= 1;
        assert!(!passes(&changed, 4096), "{}", String::from_utf8_lossy(&changed));
        assert!(index == bytes.len() - 1 || !passes(&bytes[..index], 4096), "cut at {index}");
    }
}

#[tokio::test]
async fn only_a_key_from_outside_the_file_is_trusted() {
    let story = Story::told().await;
    let outsider = Home::new();
    outsider.write("file", file(&story.export(&[]).await));
    outsider.sayso(&["audit", "verify", "file"]).await.fails(2, "--key");
    outsider.sayso(&["audit", "verify", "file", "--key", "key.pub"]).await.fails(2, "--key takes");

    let other = PublicKey::of(&generate_key()).to_string();
    for args in [&["audit", "verify", "ledger.jsonl"][..], &["audit", "verify"]] {
        let ran = story.site.admin.sayso(&[args, &["--key", &other]].concat()).await;
        assert_eq!(ran.shows(&["BROKEN at record 1", "trusted key"]).code, 1);
    }
    let key = story.site.admin.sayso(&["audit", "key"]).await.ok().stdout;
    outsider.write("key.pub", format!("\u{feff}{} registry\r\n", key.trim()));
    outsider.sayso(&["audit", "verify", "file", "--key", "key.pub"]).await.ok();
    outsider.sayso(&["audit", "verify", "gone", "--key", "key.pub"]).await.fails(2, "cannot read");

    let mut piped = outsider.command(&["audit", "verify", "-", "--key", "key.pub"]);
    Ran::of(piped.stdin(std::fs::File::open(outsider.path().join("file")).unwrap())).await.ok();
}

#[tokio::test]
async fn an_export_as_windows_saves_it_verifies_or_says_why_not() {
    let story = Story::told().await;
    let text = file(&story.export(&["--payloads"]).await);
    let clean = story.verdict(&text).await;
    let windows = format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n"));
    assert_eq!(story.verdict(windows).await, clean);
    assert_eq!(story.verdict(text.trim_end()).await, clean);

    let wide: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spaced = text.replacen('\n', "\n\n", 1).into_bytes();
    let padded = text.replace('\n', " \n").into_bytes();
    let pretty = format!("{:#}", records(&[text.lines().next().unwrap().into()])[0]).into_bytes();
    let old_mac = text.replace('\n', "\r").into_bytes();
    for (bytes, cause) in [
        (wide, "UTF-16LE"),
        (spaced, "empty line"),
        (padded, "spaces"),
        (pretty, "reformatted"),
        (old_mac, "end in CR"),
    ] {
        let verdict = story.verdict(bytes).await;
        assert!(verdict["fault"]["cause"].as_str().unwrap().contains(cause), "{verdict}");
    }
}

#[tokio::test]
async fn payloads_are_exported_on_the_record_and_checked_against_their_digests() {
    let story = Story::told().await;
    let lines = story.export(&["--payloads"]).await;
    let parsed = records(&lines);
    assert_eq!(parsed[first(&parsed, "ledger.exported")]["actor"], "user:ana");
    assert_eq!(parsed[first(&parsed, "payload")]["data"]["value"], at("salary-of-ines"));
    assert_eq!(story.verdict(file(&lines)).await["payloads"], 11);

    let edit = "UPDATE payloads SET body = REPLACE(body, 'salary-of-ines', 'lunch')";
    story.site.database.query(edit).await;
    let ana = &story.site.admin;
    let ran = ana.sayso(&["audit", "export", "--out", "edited", "--payloads"]).await;
    assert_eq!(ran.shows(&["BROKEN", story.approved.as_str(), "arguments"]).code, 1);
}

#[tokio::test]
async fn a_change_in_the_database_is_found_live_and_exported_as_it_is() {
    let story = Story::told().await;
    let (ana, database) = (&story.site.admin, &story.site.database);
    let seq = first(&records(&story.export(&[]).await), "call.denied") + 1;
    database.query("UPDATE ledger SET line = REPLACE(line, 'unknown-tool', 'stopped')").await;
    for args in [&["audit", "verify"][..], &["audit", "export", "--out", "broken"]] {
        assert_eq!(ana.sayso(args).await.shows(&[&format!("BROKEN at record {seq}:")]).code, 1);
    }
    assert!(ana.read("broken").lines().last().unwrap().contains("\"final\":true"));
}

#[tokio::test]
async fn a_failed_export_leaves_an_earlier_one_alone() {
    let mut story = Story::told().await;
    let earlier = story.export(&[]).await;
    story.site.stop().await;
    let ana = &story.site.admin;
    ana.sayso(&["audit", "export", "--out", "ledger.jsonl"]).await.fails(2, "cannot reach");
    ana.sayso(&["audit", "export", "--out", "."]).await.fails(2, "not a plain file");
    assert_eq!(ana.read("ledger.jsonl"), file(&earlier));
}

#[tokio::test]
async fn the_feed_is_filtered_and_told_in_sentences() {
    let story = Story::told().await;
    let ana = &story.site.admin;
    let kinds = async |flags: &[&str]| {
        let listed = ana.json(&[&["audit", "list"], flags].concat()).await;
        json!(listed.as_array().unwrap().iter().map(|it| &it["kind"]).collect::<Vec<_>>())
    };
    assert_eq!(
        kinds(&["--actor", "user:bo"]).await,
        json!([
            "grant.issued",
            "approval.signed",
            "denial.signed",
            "approval.signed",
            "user.enrolled"
        ])
    );
    assert_eq!(kinds(&["--family", "denial"]).await, json!(["denial.signed"]));
    assert_eq!(kinds(&["--family", "%"]).await, json!([]));
    assert_eq!(kinds(&["--subject", story.held.as_str()]).await, json!(["call.held"]));
    ana.sayso(&["audit", "list"]).await.ok().shows(&[
        "helper called write: allowed on the word of bo",
        ": Wrong quarter.",
        r"no\u{2028}such\u{202e}\u{9b}tool: denied, unknown-tool",
    ]);
}
