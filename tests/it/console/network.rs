//! The console when the registry is slow, gone, or ahead of it.

use sayso::console::io::back_off;
use sayso::console::state::Effect;
use sayso::model::call::CallState;

use super::Office;
use super::seat::Network;
use crate::support::keys;

#[tokio::test]
async fn a_silent_broker_leaves_keys_working_and_data_labelled_stale() {
    let office = Office::open().await;
    office.hold("a").await;
    let mut seat = office.seat().await;
    seat.network = Network::Silent;
    seat.wait(6500).await;
    seat.shows("STALE").lacks("live").press("a").await.shows("Stale data cannot be decided on");
    seat.press("esc ?").await.shows("Approve a held call").press("esc ctrl-c").await;
    assert_eq!((&seat.sent[..], &seat.asked[..]), (&[][..], &[Effect::Quit][..]));

    office.hold("b").await;
    seat.network = Network::Up;
    seat.wait(1000).await;
    seat.shows("live").shows("Approvals(2)");
}

#[tokio::test]
async fn an_unacknowledged_decision_shows_as_unknown_and_is_looked_up_on_reconnecting() {
    let office = Office::open().await;
    office.hold("a").await;
    let mut seat = office.seat().await;
    seat.press("a").await.network = Network::Silent;
    seat.confirm().await.wait(6500).await;
    seat.shows("Outcome unknown").lacks("You approved");

    let lost = sayso::client::Error::Lost("timed out".into());
    seat.feed(sayso::console::state::Message::Acted(vec![Err(lost)])).await;
    seat.network = Network::Up;
    seat.wait(1000).await;
    seat.shows("nothing records that you approved");
    assert_eq!(seat.sent.len(), 1);
}

#[tokio::test]
async fn a_lost_reply_is_looked_up_and_never_sent_again() {
    for (network, says, state) in [
        (Network::LosesReplies, "it is on record", CallState::Approved),
        (Network::LosesRequests, "nothing records", CallState::Held),
    ] {
        let office = Office::open().await;
        let id = office.hold("a").await;
        let mut seat = office.seat().await;
        seat.network = network;
        seat.press("a").await.confirm().await.shows(says);
        assert_eq!((seat.sent.len(), office.state(&id).await), (1, state));
    }
}

#[tokio::test]
async fn when_somebody_else_decides_first_it_says_who() {
    let office = Office::open().await;
    let ben = office.site.person("ben", &["approver"], &["owners"]).await;
    let id = office.hold("a").await;
    let (mut told, mut untold) = (office.seat().await, office.seat().await);
    told.press("a").await;
    untold.press("a").await;
    ben.deny(&id, "not today").await.unwrap();

    told.hear().await;
    told.confirm().await.shows("denied by ben").press("esc").await.shows("not today");
    assert_eq!(told.sent, []);
    untold.confirm().await.shows("denied by ben");
    assert!(!office.runs("a").await);
}

#[tokio::test]
async fn an_idle_console_asks_nothing_and_redraws_a_countdown_once_a_second() {
    let office = Office::open().await;
    office.hold("a").await;
    office.site.clock.advance("57m");
    let mut seat = office.seat().await;
    let (reads, mut frames) = (seat.reads, vec![]);
    for _ in 0..100 {
        seat.wait(100).await;
        frames.push(seat.screen());
    }
    frames.dedup();
    assert_eq!((frames.len(), seat.reads), (11, reads));
    assert!(back_off(1) < back_off(3) && back_off(u32::MAX).as_secs() == 5);
}

#[tokio::test]
async fn the_binary_outlives_its_server_and_misses_nothing() {
    let mut office = Office::spawn().await;
    let console = office.site.admin.terminal(&[]);
    console.shows("● live").await;
    office.site.kill().await;
    console.shows("STALE").await;
    console.press_for("?", "Approve a held call").await;
    console.press(keys::ESC);

    office.site.serve().await;
    office.hold("while it was away").await;
    console.shows("while it was away").await;
    console.shows("● live").await;
    office.site.stop().await;
}
