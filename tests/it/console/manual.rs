//! `docs/console.md` and `console.toml`.

use sayso::cards::Tone;
use sayso::console::keys::{BINDINGS, Keymap};
use sayso::console::settings::Settings;
use sayso::console::theme::Theme;

use super::{Office, Seat};
use crate::support::Home;

const MANUAL: &str = include_str!("../../../docs/console.md");

fn settings(file: &str) -> anyhow::Result<Settings> {
    let home = Home::new();
    home.write("console.toml", file);
    home.write("themes/mine.toml", "extends = \"light\"\nstyles.good = { fg = \"blue\" }\n");
    Settings::of_home(home.path())
}

#[test]
fn the_manual_has_the_table_of_keys() {
    let keys = Keymap::default();
    let mut table = String::from("| Group | Keys | Action | Does |\n|---|---|---|---|\n");
    for group in BINDINGS.chunk_by(|one, next| one.group == next.group) {
        for (at, it) in group.iter().enumerate() {
            let group = if at == 0 { format!(" {} ", it.group) } else { " ".into() };
            let labels: Vec<_> = keys.labels(it.action).map(|key| format!("`{key}`")).collect();
            table += &format!("|{group}| {} | `{}` | {} |\n", labels.join(" "), it.name, it.help);
        }
    }
    assert!(MANUAL.contains(&table), "docs/console.md should have:\n{table}");
}

#[tokio::test]
async fn the_manuals_settings_rebind_keys_even_when_saved_on_windows() {
    let example = MANUAL.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let saved = format!("\u{feff}{}", example.replace('\n', "\r\n"));
    let office = Office::open().await;
    office.hold("a").await;
    let mut seat = Seat::with(&office.site.admin.client, settings(&saved).unwrap()).await;
    seat.shows("f5 approve").press("a").await.lacks("Valid for");
    seat.press("esc f5").await.confirm().await.shows("ctrl-y confirm");
    assert_eq!(seat.sent, []);
    seat.press("ctrl-y").await.wait(100).await;
    seat.shows("You approved");
}

#[test]
fn a_persons_theme_overrides_only_what_it_names() {
    let (mine, light) =
        (settings("theme = \"mine\"").unwrap().theme, Theme::built_in("light").unwrap());
    assert_eq!(mine.style(Tone::Good).fg, Some(ratatui::style::Color::Blue));
    assert_eq!(mine.style(Tone::Danger), light.style(Tone::Danger));
}

#[test]
fn a_mistake_in_the_settings_names_its_line_and_cause() {
    for (file, cause) in [
        ("mose = true", "did you mean `mouse`?"),
        ("theme = \"neon\"", "high-contrast"),
        ("keys.aprove = \"x\"", "did you mean `approve`?"),
        ("keys.approve = \"q\"", "q is the key of `quit`"),
        ("keys.confirm = \"enter\"", "must be ctrl or alt"),
        ("keys.confirm = \"ctrl-d\"", "must be ctrl or alt"),
        ("keys.cancel = \"x\"", "text fields"),
    ] {
        let error = settings(&format!("\n{file}")).unwrap_err().to_string();
        assert!(error.contains("console.toml:2") && error.contains(cause), "{error}");
    }
}
