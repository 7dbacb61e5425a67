//! What is approved can be seen: whole, escaped, at any size and in any palette.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use ratatui::style::{Color, Style};
use sayso::cards::{Doc, Line, Tone};
use sayso::console::settings::Settings;
use sayso::console::theme::{BUILT_IN, Theme};
use sayso::model::text::is_hidden;
use serde_json::{Value, json};
use strum::VariantArray;

use super::shop::Scene;
use super::{Office, Seat};

const HOSTILE: &str = "a\x1b[2Jb\u{9b}c\rd\u{202e}e\u{200b}f";
const ESCAPED: &str = r"a\u{1b}[2Jb\u{9b}c\rd\u{202e}e\u{200b}f";

#[tokio::test]
async fn the_tail_of_a_long_argument_is_announced_and_must_be_reached() {
    let office = Office::open().await;
    let path = "harmless ".repeat(3000) + "; DANGEROUS-TAIL";
    office.hold(&path).await;
    let mut seat = office.seat().await;
    seat.shows("more lines").press("a").await.shows("more lines").lacks("DANGEROUS");
    seat.confirm().await.shows("you have not seen");
    assert_eq!(seat.sent, []);

    while !seat.screen().contains("DANGEROUS-TAIL") {
        seat.shows("more lines").press("pagedown").await;
    }
    seat.confirm().await.shows("You approved");
    assert!(office.runs(&path).await);
}

#[tokio::test]
async fn control_characters_show_as_escapes_in_the_console_and_in_commands() {
    let office = Office::open().await;
    let arguments = json!({"path": HOSTILE, HOSTILE: "one\nSigned ✓ ana"});
    let id = office.agent.call("write", arguments).await.is("held").id();
    let mut seat = office.seat().await;
    seat.resize(120, 40).shows(ESCAPED).shows("│ one↵ │ Signed");
    office.site.admin.deny(&id, HOSTILE).await.unwrap();
    seat.hear().await;
    seat.press("6").await.shows(ESCAPED);

    let printed = office.site.admin.sayso(&["calls", "show", id.as_str()]).await.ok().stdout;
    assert!(printed.contains("202e") && !printed.chars().any(|c| c != '\n' && is_hidden(c)));
}

#[tokio::test]
async fn wide_characters_keep_their_columns() {
    let office = Office::open().await;
    for agent in ["plain", "漢字のボット", "e\u{301}e\u{301}"] {
        let agent = office.site.agent(json!({"agent": agent})).await;
        agent.call("write", json!({"path": agent.delegation})).await.is("held");
    }
    let seat = office.seat().await;
    let column = |y| {
        (0..76).find(|x| (0..4).map(|by| seat.frame[(x + by, y)].symbol()).eq(["l", "e", "f", "t"]))
    };
    let columns: BTreeSet<_> = (4..7).map(|y| column(y).unwrap()).collect();
    assert_eq!(columns.len(), 1, "{}", seat.screen());
}

#[tokio::test]
async fn every_screen_and_dialog_draws_at_every_size() {
    let scene = Scene::set().await;
    let mut seat = Seat::take(&scene.stage.founder).await;
    let widths = [0, 1, 2, 7, 47, 48, 49, 60, 73, 141, 149, 150, 200];
    for keys in [
        "1", "a", "esc T", "2", "a", "esc tab", "p", "esc 3", "a", "esc 4", "5", "s", "esc +",
        "esc 6", "?",
    ] {
        seat.press(keys).await;
        for (width, height) in
            widths.iter().flat_map(|w| [0, 1, 2, 13, 14, 15, 19, 50].map(|h| (*w, h)))
        {
            let screen = seat.resize(width, height).screen();
            assert!(width < 48 || height == 0 || screen.contains("Sayso"), "{keys}:\n{screen}");
        }
        seat.resize(80, 24);
    }
    scene.stage.stop().await;
}

#[tokio::test]
async fn a_call_that_cannot_be_shown_cannot_be_approved() {
    let office = Office::open().await;
    office.hold("a").await;
    let mut seat = office.seat().await;
    seat.press("a").await.wait(1000).await;
    seat.resize(40, 10).shows("too small").confirm().await;
    assert_eq!(seat.sent, []);
    seat.resize(80, 24).confirm().await.shows("You approved");
}

#[tokio::test]
async fn selection_risk_and_changes_are_told_apart_with_no_colour_at_all() {
    let scene = Scene::set().await;
    let theme = Theme::built_in("no-colour").unwrap();
    let mut seat =
        Seat::with(&scene.stage.founder, Settings { theme, ..Settings::default() }).await;
    let expected = [
        ("1", "▸ ● held"),
        ("space", "* ● held"),
        ("k", "over the"),
        ("3 enter", "- Replace the note"),
        ("g", "+ Replace the note"),
        ("4", "! incident"),
    ];
    for (keys, mark) in expected {
        seat.resize(100, 48).press(keys).await.shows(mark);
        assert!(seat.frame.content.iter().all(|it| (it.fg, it.bg) == (Color::Reset, Color::Reset)));
    }
    scene.stage.stop().await;
}

#[test]
fn no_theme_lets_text_vanish_into_its_background() {
    use Tone::{Border, Cursor, Plain, Selected};
    let tones = Tone::VARIANTS.iter().filter(|it| ![Border, Selected, Cursor].contains(it));
    for (name, _) in BUILT_IN {
        let theme = Theme::built_in(name).unwrap();
        let plain = theme.style(Plain);
        assert_ne!(theme.style(Selected), Style::new(), "{name}");
        for (under, tone) in
            [Plain, Selected].into_iter().flat_map(|it| tones.clone().map(move |tone| (it, *tone)))
        {
            let style = plain.patch(theme.style(under)).patch(theme.style(tone));
            match (style.fg, style.bg) {
                (Some(fg), Some(bg)) => {
                    assert!(contrast(fg, bg) >= 4.5, "{name}: {tone:?} on {under:?}")
                }
                // On a background that is not ours, these are some palette's background.
                (fg, bg) => {
                    let risky = [Color::Black, Color::White, Color::Gray, Color::DarkGray];
                    assert!(
                        bg.is_none() && fg.is_none_or(|it| !risky.contains(&it)),
                        "{name}: {tone:?}"
                    );
                }
            }
        }
    }
}

/// The ratio of WCAG 2.
fn contrast(one: Color, other: Color) -> f64 {
    let luminance = |colour| {
        let Color::Rgb(r, g, b) = colour else { panic!("{colour} depends on the palette") };
        let linear = |value: u8| match f64::from(value) / 255.0 {
            low if low <= 0.04045 => low / 12.92,
            high => ((high + 0.055) / 1.055).powf(2.4),
        };
        0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05
    };
    let (one, other) = (luminance(one), luminance(other));
    one.max(other) / one.min(other)
}

#[test]
fn any_json_is_laid_out_within_its_width_with_nothing_hidden() {
    let text = || proptest::collection::vec(any::<char>(), 0..40).prop_map(String::from_iter);
    let leaf = prop_oneof![text().prop_map(Value::from), any::<i64>().prop_map(Value::from)];
    let json = leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            proptest::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
    let rng = proptest::test_runner::TestRng::deterministic_rng(config.rng_algorithm);
    let checked =
        TestRunner::new_with_rng(config, rng).run(&(json, 20..120_usize), |(value, width)| {
            let mut doc = Doc::new(width);
            doc.value(&value, Tone::Claim);
            prop_assert!(doc.lines().iter().all(|line| line.width() <= width));
            prop_assert!(
                !doc.lines().iter().map(Line::text).any(|line| line.chars().any(is_hidden))
            );
            Ok(())
        });
    checked.unwrap();
}

#[tokio::test]
async fn a_change_at_the_end_of_a_huge_description_is_visible() {
    let office = Office::open().await;
    let long: String = (0..4000).map(|n| format!("word{} ", n * 7919 % 1000)).collect();
    office.mock.edit_tool("other", |tool| tool["description"] = long.clone().into());
    office.site.admin.client.refresh_providers().await.unwrap();
    office.site.admit(&crate::support::contract("other", "write")).await;
    office.mock.edit_tool("other", |tool| tool["description"] = (long.clone() + "THE-END").into());
    office.site.admin.client.refresh_providers().await.unwrap();
    office.seat().await.press("3 enter").await.shows("THE-END");
}

#[tokio::test]
async fn a_description_that_gains_only_an_invisible_character_shows_it() {
    for (hidden, shown) in [('\u{202e}', r"\u{202e}"), ('\u{200b}', r"\u{200b}")] {
        let office = Office::open().await;
        office.redescribe(&format!("Does {hidden}write.")).await;
        office
            .seat()
            .await
            .resize(100, 40)
            .press("3 enter")
            .await
            .shows(&format!("Does {shown}write."));
    }
}
