//! The wrong thing must not get decided, however the list moves or the keys arrive.

use crossterm::event::{Event, KeyEvent, KeyEventKind};
use sayso::console::request::Act;
use sayso::console::state::{Effect, Message};
use sayso::model::call::CallState;
use sayso::model::source::Source;

use super::Office;
use super::seat::Network;
use super::seat::key;
use crate::support::contract;

#[tokio::test]
async fn the_list_moves_and_the_decision_names_what_was_shown() {
    let office = Office::open().await;
    let (first, meant) = (office.hold("first").await, office.hold("meant").await);
    let mut seat = office.seat().await;
    seat.press("j").await.shows("\"meant\"");

    office.site.admin.deny(&first, "no").await.unwrap();
    office.hold("newer").await;
    seat.hear().await;
    seat.press("a").await.confirm().await.shows("You approved");

    let digest = office.site.call(&meant).await.call.digest;
    assert!(
        matches!(&seat.sent[..], [Act::Approve(id, it)] if *id == meant && it.digest == digest)
    );
    assert!(office.runs("meant").await && !office.runs("newer").await);
}

#[tokio::test]
async fn a_call_that_expires_under_the_cursor_lets_no_other_take_its_place() {
    let office = Office::open().await;
    office.hold("old").await;
    office.site.clock.advance("50m");
    office.hold("young").await;
    let mut seat = office.seat().await;
    office.site.clock.advance("11m");
    seat.hear().await;
    seat.press("a").await.shows("expired").confirm().await.press("esc").await.shows("\"old\"");
    assert_eq!(seat.sent, []);
}

#[tokio::test]
async fn a_version_that_changes_behind_its_dialog_is_not_admitted() {
    let office = Office::open().await;
    let propose = async |effect| {
        let source = Source::new("other.toml", &contract("other", effect));
        office.site.admin.client.propose(&source).await.unwrap();
    };
    propose("write").await;
    let mut seat = office.seat().await;
    seat.press("2 a ctrl-g").await;
    propose("read").await;

    // The console has not heard of it, so it is the server that refuses. Then the dialog is void.
    seat.confirm().await.shows("was retired").confirm().await;
    assert_eq!(seat.sent.len(), 1);
    let newest = office.site.admin.client.capability(&"mock.other".parse().unwrap(), None).await;
    assert!(newest.unwrap().capability.state.is_candidate());
}

#[tokio::test]
async fn marks_vanish_with_their_items_and_a_batch_lists_every_target() {
    let office = Office::open().await;
    let ids = [office.hold("a").await, office.hold("b").await, office.hold("c").await];
    office.hold("unmarked").await;
    let mut seat = office.seat().await;
    seat.press("space space space").await.shows("3 marked");

    office.site.admin.deny(&ids[0], "no").await.unwrap();
    seat.hear().await;
    seat.shows("2 marked").press("a").await;
    seat.shows(ids[1].as_str()).shows(ids[2].as_str()).lacks(ids[0].as_str());
    seat.press("ctrl-g").await.confirm().await.shows("and 1 more").lacks("marked ·");
    assert!(office.runs("b").await && office.runs("c").await);
    assert!(!office.runs("a").await && !office.runs("unmarked").await);
}

#[tokio::test]
async fn a_batch_is_void_once_one_of_its_targets_has_gone() {
    let office = Office::open().await;
    let gone = office.hold("a").await;
    office.hold("b").await;
    let mut seat = office.seat().await;
    seat.press("* a ctrl-g").await;
    office.site.admin.deny(&gone, "no").await.unwrap();
    seat.hear().await;
    seat.confirm().await.shows("has left the list");
    assert_eq!(seat.sent, []);
}

#[tokio::test]
async fn a_new_hold_rings_and_is_counted_but_takes_no_focus() {
    let office = Office::open().await;
    let shown = office.hold("shown").await;
    let mut seat = office.seat().await;
    seat.press("d").await.write("half a sen").await;

    office.hold("intruder").await;
    seat.hear().await;
    assert_eq!((&seat.asked[..], seat.state.title().as_str()), (&[Effect::Bell][..], "(2) Sayso"));
    seat.write("tence").await.shows("half a sentence").lacks("intruder").confirm().await;
    assert!(matches!(&seat.sent[..], [Act::Deny(id, _)] if *id == shown));
}

#[tokio::test]
async fn no_single_key_approves_whether_pressed_once_or_held() {
    let office = Office::open().await;
    let id = office.hold("a").await;
    let letters = ('!'..='~').map(String::from);
    let chords = ('a'..='z').map(|c| format!("ctrl-{c}"));
    let named = ["enter", "space", "tab", "esc", "down"].map(String::from);
    for name in letters.chain(chords).chain(named) {
        let mut seat = office.seat().await;
        seat.press(&name).await.press_every(500, &name).await;
        seat.press_every(33, &[name.as_str(); 3].join(" ")).await.wait(1000).await;
        assert_eq!(seat.sent, [], "{name}");
    }
    assert_eq!(office.state(&id).await, CallState::Held);
}

#[tokio::test]
async fn keys_typed_ahead_or_a_held_chord_approve_nothing() {
    let office = Office::open().await;
    office.hold("a").await;
    let mut seat = office.seat().await;
    seat.press("a ctrl-s").await.shows("Too soon");
    seat.press_every(33, &["ctrl-s"; 60].join(" ")).await.wait(2000).await;
    assert_eq!(seat.sent, []);
    seat.confirm().await.shows("You approved");
}

#[tokio::test]
async fn a_reason_typed_for_a_dialog_that_could_not_open_approves_nothing() {
    let office = Office::open().await;
    let id = office.hold("a").await;
    for key in ["!", "d", "+"] {
        let mut seat = office.seat().await;
        seat.network = Network::Silent;
        seat.wait(6500).await;
        seat.press(key).await.network = Network::Up;
        seat.wait(1000).await;
        seat.press("a k").await.confirm().await.lacks("You approved");
        assert!(!seat.sent.iter().any(|act| matches!(act, Act::Approve(..))), "{key}");
    }
    assert_eq!(office.state(&id).await, CallState::Held);
}

#[tokio::test]
async fn a_reason_typed_after_a_key_that_does_not_apply_acts_as_no_key() {
    let office = Office::open().await;
    let (denied, other) = (office.hold("first").await, office.hold("other").await);
    let mut seats = vec![];
    // Already denied, no such action, nothing selected, and a batch that cannot be.
    for (keys, why) in [
        ("d", "already denied"),
        ("j X", "does not apply"),
        ("3 d", "Nothing is selected"),
        ("j space O", "one item at a time"),
    ] {
        seats.push((office.seat().await, keys, why));
    }
    office.site.admin.deny(&denied, "no").await.unwrap();
    for (mut seat, keys, why) in seats {
        seat.hear().await;
        seat.press(keys).await.write("1 wrong amount, q").await.confirm().await.shows(why);
        assert_eq!((seat.sent, seat.asked), (vec![], vec![]), "{keys}");
    }
    assert_eq!(office.state(&other).await, CallState::Held);
}

#[tokio::test]
async fn a_reason_typed_while_its_item_is_being_read_acts_as_no_key() {
    let office = Office::open().await;
    office.hold("first").await;
    office.hold("second").await;
    for keys in ["j d", "* d"] {
        let mut seat = office.seat().await;
        seat.network = Network::Silent;
        seat.press(keys).await.write("quite a lot").await.shows("Still reading");
        assert_eq!(seat.asked, [], "{keys}");
        seat.press("esc q").await;
        assert_eq!(seat.asked, [Effect::Quit], "{keys}");
    }
}

#[tokio::test]
async fn a_chord_held_down_on_a_form_does_not_sign_the_terms_that_follow() {
    let office = Office::open().await;
    let mut seat = office.seat().await;
    seat.press("+").await.write("bot").await.wait(400).await;
    seat.press("ctrl-s").await.press_every(660, "ctrl-s").await;
    seat.press_every(40, &["ctrl-s"; 50].join(" ")).await.wait(2000).await;
    seat.shows("Issue this delegation?");
    assert_eq!(seat.sent, []);
}

#[tokio::test]
async fn a_paste_fills_a_text_field_and_is_never_keys() {
    let office = Office::open().await;
    office.hold("a").await;
    let paste = || Message::Input(Event::Paste("a\r\nfine\x13\nq".into()));
    let mut seat = office.seat().await;
    seat.feed(paste()).await;
    seat.shows("only into a text field").press("a").await.wait(1000).await;
    seat.feed(paste()).await;
    seat.wait(1000).await;
    seat.shows(r"a fine\u{13} q");

    // A terminal that does not bracket a paste sends its characters as a burst of keys.
    for burst in ["o k ctrl-s", "ctrl-s enter", "enter ctrl-s enter"] {
        seat.press_every(0, burst).await.wait(1000).await;
    }
    seat.press("esc").await.press_every(0, "a enter ctrl-s ctrl-s").await.wait(1000).await;
    assert_eq!((seat.sent, seat.asked), (vec![], vec![]));
}

#[tokio::test]
async fn press_repeat_and_release_advance_a_confirmation_by_one_step() {
    let office = Office::open().await;
    office.hold("a").await;
    let mut seat = office.seat().await;
    let event = |name, kind| Message::Input(Event::Key(KeyEvent { kind, ..key(name) }));
    seat.feed(event("a", KeyEventKind::Press)).await;
    seat.feed(event("a", KeyEventKind::Release)).await;
    for kind in [KeyEventKind::Repeat, KeyEventKind::Release] {
        seat.wait(1000).await;
        seat.feed(event("ctrl-s", kind)).await;
    }
    seat.wait(1000).await;
    assert_eq!(seat.sent, []);

    for kind in [KeyEventKind::Press, KeyEventKind::Release] {
        seat.feed(event("ctrl-s", kind)).await;
    }
    seat.wait(1000).await;
    assert!(matches!(&seat.sent[..], [Act::Approve(_, terms)] if terms.reason.is_none()));
}
