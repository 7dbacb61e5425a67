//! Finding one's way: filters, commands, links, pages, the mouse, and what each role may do.

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use sayso::console::settings::Settings;
use sayso::console::state::Message;
use serde_json::json;

use super::shop::Scene;
use super::{Office, Seat};
use crate::support::Site;

#[tokio::test]
async fn every_empty_list_says_what_to_do_next() {
    let site = Site::start("").await;
    let mut seat = Seat::take(&site.admin.client).await;
    for (list, advice) in [
        ("approvals", "only what is admitted (2)"),
        ("admissions", "Press tab for the tools"),
        ("Candidates", "Press tab for the tools"),
        ("tools", "sayso providers import"),
        ("skills", "sayso skills propose"),
        ("pages", "[[notify]]"),
        ("drift", "Press . for what was decided"),
        ("effects", "[verify]"),
        ("capabilities", "Go to Admissions (2)"),
        ("delegations", "Press + to issue one"),
        ("grants", "standing grant"),
        ("stops", "Press ! on any screen"),
        ("calls", "press + to give an agent a token"),
    ] {
        seat.command(list).await.shows(advice);
    }
    seat.command("aprovals").await.shows("Did you mean `approvals`?");
}

#[tokio::test]
async fn filter_sort_links_and_back() {
    let scene = Scene::set().await;
    let mut seat = Seat::take(&scene.stage.founder).await;
    seat.resize(120, 40).press("/").await.write("rfnd 1003").await.press("enter").await;
    seat.shows("Twelve chairs").lacks("A-1001").press("esc").await.shows("A-1001");
    seat.press("S S S R").await.shows("AMOUNT↓").shows("▸ ● held 0/2");

    seat.press("D").await.shows("Answer customers' tickets").press("esc c").await;
    seat.shows("✓ discovered → ✓ qualified → ✓ delegated → ✓ verified");
    seat.press("esc T").await.shows("admitted").shows("delegated").shows("for 2 approvals");
    seat.press("a")
        .await
        .shows("A timeline decides nothing")
        .press("esc o")
        .await
        .shows("Twelve chairs");
    seat.press("t")
        .await
        .shows("2026-03-02 10:04:00 +00:00")
        .press("v")
        .await
        .shows("\"digest\": \"sha256:");
    seat.press("v").await.command("capabilities note").await.press("w").await.shows("copy_to");
    scene.stage.stop().await;
}

#[tokio::test]
async fn the_audit_feed_follows_until_it_is_moved_and_opens_a_call_as_a_timeline() {
    let office = Office::open().await;
    let mut seat = office.seat().await;
    seat.resize(160, 48).press("6").await.shows("following");
    let id = office.hold("a").await;
    office.site.admin.approve(&id).await.unwrap();
    assert!(office.runs("a").await);
    seat.hear().await;
    let screen = seat.press("enter").await.screen();
    let steps = ["admitted", "delegated", "held", "signed", "dispatched", "result", "effect"];
    assert!(
        steps.map(|step| screen.find(&format!(" {step} ")).expect(step)).is_sorted(),
        "{screen}"
    );

    seat.press("esc j").await.lacks("following");
    let later = office.hold("b").await;
    seat.hear().await;
    seat.shows(&format!("─ {id}")).press("g").await.shows(&format!("─ {later}"));
    seat.press("/").await.write("approval.signed").await.shows("1/1");
}

#[tokio::test]
async fn a_long_list_is_paged_filtered_and_sorted_whole() {
    let office = Office::open().await;
    for n in 0..120 {
        office.hold(&format!("file {n}")).await;
    }
    let last = office.site.agent(json!({"agent": "straggler"})).await;
    last.call("write", json!({"path": "the last"})).await.is("held");
    let mut seat = office.seat().await;
    seat.shows("1/100+").press("G").await.shows("the last").press("g").await.shows("\"file 0\"");
    seat.press(&["j"; 100].join(" "))
        .await
        .shows("\"file 100\"")
        .press("k")
        .await
        .shows("\"file 99\"");
    seat.press("/").await.write("straggler").await.shows("the last").shows("1/1");
    seat.press("ctrl-u").await.write("strglr").await.shows("the last").shows("1/1");
    seat.press("enter esc").await;
    for _ in 0..9 {
        if seat.press("S").await.screen().contains("AGENT↑") {
            break;
        }
    }
    seat.shows("AGENT↑").lacks("straggler").press("R").await.shows("the last").shows("1/100+");
    seat.press("G").await.lacks("straggler").shows("…100/100");
}

#[tokio::test]
async fn a_provider_is_adopted_and_a_contract_is_one_key_away() {
    let office = Office::spawn().await;
    let console = office.site.admin.terminal(&["--open", "providers"]);
    console.shows("A adopt").await;
    console.press_for("A", "Admit this tool?").await;
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    console.press_for("\x13", "You adopted mock").await;
    let screen = console.press_for("5", "may destroy something").await;
    assert!(!screen.contains("effect = "), "{screen}");
    console.press_for("\rC", "effect = \"destructive\"").await;
}

#[tokio::test]
async fn an_action_that_i_may_not_take_says_why() {
    let office = Office::open().await;
    office.hold("a").await;
    let outsider = office.site.person("olga", &["approver"], &["legal"]).await;
    let mut seat = Seat::take(&outsider.client).await;
    seat.shows("(a approve)").press("a").await.shows("owner group owners, and olga is not in it");
    seat.press("esc !").await.shows("needs the operator role");

    let settings = Settings { read_only: true, ..Settings::default() };
    let mut watcher = Seat::with(&office.site.admin.client, settings).await;
    for keys in ["a", "d", "!", "+", "5 X", "e"] {
        watcher.press(keys).await.shows("This console is read-only").press("esc").await;
    }
    assert!(seat.sent.is_empty() && watcher.sent.is_empty() && watcher.asked.is_empty());
}

#[tokio::test]
async fn the_mouse_selects() {
    let office = Office::open().await;
    office.hold("first").await;
    office.hold("second").await;
    let mut seat = office.seat().await;
    for ((column, row), shown) in [((10, 5), "\"second\""), ((18, 1), "[Candidates]")] {
        let kind = MouseEventKind::Down(MouseButton::Left);
        let click = MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE };
        seat.feed(Message::Input(Event::Mouse(click))).await;
        seat.shows(shown);
    }
}
