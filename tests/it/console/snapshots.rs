//! Each screen at 80×24 and 160×48. `INSTA_UPDATE=always cargo test snapshots` takes them anew.

use regex::{Captures, Regex};

use super::Seat;
use super::shop::Scene;

const SCREENS: [(&str, &str); 14] = [
    // First, since the server adds a checkpoint to the ledger after a minute.
    ("audit", "6"),
    ("approvals", "1"),
    ("approve", "a"),
    ("admissions", "2"),
    ("tools", "2 tab"),
    ("drift", "3"),
    ("effects", "4"),
    ("capabilities", "5 G"),
    ("suspend", "5 G s"),
    ("delegations", "5 tab"),
    ("grants", "5 tab tab"),
    ("stops", "5 tab tab tab"),
    ("adopt", "5 tab tab tab tab A"),
    ("help", "?"),
];

/// Blanks what differs from run to run, and keeps its width.
fn steady(screen: &str) -> String {
    let random = r"\b(?:call|dlg|grant|inc|drift|stop|reg)-([0-9a-z]+)|\b([0-9a-f]{12,})|127\.0\.0\.1:(\d+)|Calls +(.{24} \d+) in 24|([A-Z][a-z]{2} \d\d \d\d:\d\d)";
    let blank = |found: &Captures| {
        let part = found.iter().skip(1).flatten().next().unwrap().as_str();
        found[0].replacen(part, &"x".repeat(part.chars().count()), 1)
    };
    Regex::new(random).unwrap().replace_all(screen, blank).into_owned()
}

#[tokio::test]
async fn every_screen_is_as_it_was() {
    let scene = Scene::set().await;
    for (name, keys) in SCREENS {
        for (width, height) in [(80, 24), (160, 48)] {
            let mut seat = Seat::take(&scene.stage.founder).await;
            seat.resize(width, height).press(keys).await.wait(400).await;
            insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
                insta::assert_snapshot!(format!("{name}-{width}x{height}"), steady(&seat.screen()));
            });
        }
    }
    scene.stage.stop().await;
}
