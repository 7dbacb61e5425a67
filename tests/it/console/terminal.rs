//! The terminal is given back on every way out, and no way out approves.

use std::io::{Read, Write};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use sayso::client::Client;
use sayso::console::{self, Login, Options};
use sayso::model::call::CallState;

use super::Office;
use crate::support::{BINARY, Home, Terminal, eventually, keys, until};

const TRIGGER: &str = "panic-now";

/// A shell with job control that runs `script`, in which `$0` is the program.
fn shell(home: &Home, program: &str, script: &str) -> Terminal {
    home.write("console.toml", "mouse = true\n");
    let mut command: CommandBuilder = Terminal::command(home, &["-mc", script, program]);
    command.get_argv_mut()[0] = "sh".into();
    Terminal::open(command, 120, 40)
}

/// Alternate screen, hidden cursor, bracketed paste and mouse reports.
fn modes(terminal: &Terminal) -> [bool; 4] {
    terminal.inspect(|it| {
        let mouse = it.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        [it.alternate_screen(), it.hide_cursor(), it.bracketed_paste(), mouse]
    })
}

async fn is_given_back(terminal: &Terminal) {
    let screen = terminal.shows("icanon").await;
    assert!(!screen.contains("-icanon"), "raw mode is still on");
    assert_eq!(modes(terminal), [false; 4]);
}

#[tokio::test]
async fn no_way_out_of_a_dialog_approves() {
    let office = Office::open().await;
    let id = office.hold("dangerous").await;
    for signal in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGINT] {
        let mut console = office.site.admin.terminal(&[]);
        console.shows("dangerous").await;
        console.press_for("a", "Approve this call?").await;
        console
            .press_for(
                &[keys::CTRL_D, "\n", keys::ENTER, keys::TAB, "still here"].concat(),
                "Approve this call?",
            )
            .await;
        kill(Pid::from_raw(console.pid().try_into().unwrap()), signal).unwrap();
        assert_eq!(console.exit_code().await, 0);
        until("the terminal to be given back", async || modes(&console) == [false; 4]).await;
    }
    assert_eq!(office.state(&id).await, CallState::Held);
    assert!(!office.runs("dangerous").await);
}

#[tokio::test]
async fn closing_the_window_on_a_dialog_approves_nothing() {
    let office = Office::open().await;
    let id = office.hold("dangerous").await;
    let command = Terminal::command(&office.site.admin, &[]);
    let window = tokio::task::spawn_blocking(move || {
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = pty.master.try_clone_reader().unwrap();
        // Dropping it sends a newline and the end of input, as closing some terminals does.
        let mut input = pty.master.take_writer().unwrap();
        let mut parser = vt100::Parser::default();
        for (text, keys) in [("dangerous", "a"), ("Approve this call?", "")] {
            while !parser.screen().contents().contains(text) {
                let mut buffer = [0; 4096];
                let count = output.read(&mut buffer).unwrap();
                assert!(count > 0, "{}", parser.screen().contents());
                parser.process(&buffer[..count]);
            }
            input.write_all(keys.as_bytes()).unwrap();
        }
        child
    });
    let mut child = window.await.unwrap();
    eventually("the console to end", async || child.try_wait().unwrap()).await;
    assert_eq!(office.state(&id).await, CallState::Held);
    assert!(!office.runs("dangerous").await);
}

#[tokio::test]
async fn quitting_undoes_every_mode() {
    let office = Office::open().await;
    for key in ["q", keys::CTRL_C] {
        let console = shell(&office.site.admin, BINARY, r#""$0"; stty -a; read _"#);
        console.shows("● live").await;
        assert_eq!(modes(&console), [true; 4]);
        console.press(key);
        is_given_back(&console).await;
    }
}

#[tokio::test]
async fn ctrl_z_gives_the_shell_back_and_resuming_reads_again() {
    let office = Office::open().await;
    let mut console = shell(&office.site.admin, BINARY, r#""$0"; stty -a; read _; fg"#);
    console.shows("Nothing is waiting").await;
    console.press("\x1a");
    is_given_back(&console).await;

    office.hold("meanwhile").await;
    console.press_for(keys::ENTER, "\"meanwhile\"").await;
    assert_eq!(modes(&console), [true; 4]);
    console.press("q");
    assert_eq!(console.exit_code().await, 0);
}

#[tokio::test]
async fn a_panic_gives_the_terminal_back_and_the_console_ends_with_an_error() {
    let office = Office::open().await;
    let tests = std::env::current_exe().unwrap();
    let script = r#""$0" a_console_whose_process_panics --ignored --nocapture; stty -a; read _"#;
    let console = shell(&office.site.admin, tests.to_str().unwrap(), script);
    console.shows("● live").await;
    office.site.admin.write(TRIGGER, "");
    is_given_back(&console).await;
    console.shows("1 passed").await;
}

#[tokio::test]
#[ignore = "the test before it runs it on a pseudo-terminal"]
async fn a_console_whose_process_panics() {
    let home = std::env::current_dir().unwrap();
    let logins = vec![Login { label: "local".into(), client: Client::open(&home).unwrap() }];
    let trigger = home.join(TRIGGER);
    std::thread::spawn(move || {
        while !trigger.exists() {
            std::thread::sleep(Duration::from_millis(25));
        }
        panic!("on cue");
    });
    let ended = console::run(Options { logins, home: Some(home), read_only: false, open: None });
    assert!(ended.await.unwrap_err().to_string().contains("internal error"));
}

#[tokio::test]
async fn an_unchanged_screen_writes_nothing() {
    let office = Office::open().await;
    let console = office.site.admin.terminal(&[]);
    console.shows("Nothing is waiting").await;
    until("two seconds, with their ticks and a heartbeat, to write nothing", async || {
        let before = console.bytes().len();
        tokio::time::sleep(Duration::from_millis(2100)).await;
        console.bytes().len() == before
    })
    .await;
}

#[tokio::test]
async fn bell_title_clipboard_and_no_color_reach_the_terminal() {
    let office = Office::open().await;
    let mut command = Terminal::command(&office.site.admin, &[]);
    command.env("NO_COLOR", "1");
    let console = Terminal::open(command, 100, 30);
    console.shows("Nothing is waiting").await;
    let id = office.hold("a\x1b]0;owned\x07").await;
    console.shows(r"a\u{1b}]0;owned\u{7}").await;
    console.press_for("y", "clipboard").await;

    let bytes = String::from_utf8(console.bytes()).unwrap();
    let copied = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, id.as_str());
    assert!(bytes.contains("\x1b]0;(1) Sayso\x07") && bytes.contains(&format!("]52;c;{copied}")));
    assert!(bytes.matches('\x07').count() > bytes.matches("\x1b]0;").count(), "no bell");
    assert!(!bytes.contains("\x1b]0;owned") && !bytes.contains("38;"));
}

#[tokio::test]
async fn the_auto_theme_asks_the_terminal_for_its_background() {
    let office = Office::open().await;
    office.hold("waiting").await;
    office.site.admin.write("console.toml", "theme = \"auto\"\n");
    let console = office.site.admin.terminal(&[]);
    console.shows("waiting").await;
    let background = console.inspect(|screen| screen.cell(10, 0).unwrap().bgcolor());
    assert_eq!(background, vt100::Color::Rgb(0xfc, 0xfc, 0xf9), "the light theme's");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hold_of_millions_of_lines_is_shown_to_its_end_in_little_memory() {
    let office = Office::open().await;
    let lines = "\n".repeat(500_000) + &"a\u{7f}".repeat(200_000) + "\nthe very end";
    office.agent.call("write", serde_json::json!({"path": lines})).await.is("held");
    let console = office.site.admin.terminal(&[]);
    console.shows("more lines").await;
    console.press(keys::ENTER);
    console.press_for("G", "the very end").await;
    let status = std::fs::read_to_string(format!("/proc/{}/status", console.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kilobytes: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!(kilobytes < 100_000, "{peak}");
}
