//! The manual's pictures, taken from the real binary on a pseudo-terminal.

use std::fmt::Write;
use std::time::Duration;

use sayso::demo::Demo;

use crate::support::{Home, Terminal, keys};

const SIZE: (u16, u16) = (104, 29);
/// A character cell, and the margin, in pixels.
const CELL: (f32, f32) = (8.4, 19.0);
const MARGIN: f32 = 14.0;
/// The height of the strip below a recording that says what is happening, in pixels.
const CAPTION: f32 = 34.0;

#[tokio::test]
#[ignore = "rewrites assets/: run `cargo test pictures -- --ignored`"]
async fn take_the_pictures() {
    let demo = Demo::start(None).await.unwrap();
    std::fs::write(demo.home().join("console.toml"), "theme = \"dark\"").unwrap();
    let folder = Home::new();

    let console = open_console(&demo, &folder).await;
    console.press_for("3", "copy_to").await;
    console.press_for(keys::ENTER, "esc back").await;
    let drift = svg(screen_height(), &capture(&console).await.drawing);
    drop(console);

    let console = open_console(&demo, &folder).await;
    let approval = recording(&approve_a_refund(&console).await);
    drop(console);

    std::fs::write("assets/drift.svg", drift).unwrap();
    std::fs::write("assets/approval.svg", approval).unwrap();
    demo.stop().await;
}

/// Returns once the first refund's card is on the screen.
async fn open_console(demo: &Demo, folder: &Home) -> Terminal {
    let mut command = Terminal::command(folder, &[]);
    command.env("SAYSO_HOME", demo.home());
    command.env_remove("NO_COLOR");
    let console = Terminal::open(command, SIZE.0, SIZE.1);
    console.shows("Effects(1)").await;
    console.shows("cracked boiler").await;
    console
}

async fn approve_a_refund(console: &Terminal) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut record = async |seconds: u8, caption: &'static str| {
        let screen = capture(console).await;
        frames.push(Frame { screen, seconds, caption });
    };
    record(4, "A refund above the agent's limit waits for a person.").await;

    console.press_for("a", "Approve this call?").await;
    record(3, "Press a. The dialog shows the exact call that you will sign.").await;

    console.press_for("The photo shows the crack", "The photo shows the crack").await;
    record(3, "Give a reason, and press ctrl-s to confirm.").await;

    // A dialog takes the chord only after the keyboard has been still, as it was during the capture.
    console.press_for(keys::CTRL_S, "You approved").await;
    console.shows("✓ succeeded → ✓ verified").await;
    record(5, "Sayso sends the call once, reads the order again, and sees the refund.").await;
    frames
}

/// One screen of the console.
struct Capture {
    /// SVG elements that cover the whole picture.
    drawing: String,
    /// The theme's colour for plain text.
    ink: String,
}

async fn capture(console: &Terminal) -> Capture {
    // A screen can arrive in parts.
    tokio::time::sleep(Duration::from_millis(700)).await;
    console.inspect(|screen| Capture {
        drawing: draw(screen),
        ink: look(screen.cell(0, 0).unwrap()).ink,
    })
}

struct Frame {
    screen: Capture,
    seconds: u8,
    caption: &'static str,
}

/// Each frame appears over the one before it, and all but the first are hidden again when the loop
/// restarts. So the first is what shows without animation, or where people ask for reduced motion.
fn recording(frames: &[Frame]) -> String {
    let total: u8 = frames.iter().map(|frame| frame.seconds).sum();
    let caption_at = format!("x='{:.1}' y='{}'", left(1), screen_height() + CAPTION / 2.0);
    let mut style = String::new();
    let mut groups = String::new();
    let mut start = 0_u8;
    for (number, frame) in frames.iter().enumerate() {
        let name = format!("frame{number}");
        if number > 0 {
            let percent = f32::from(start) * 100.0 / f32::from(total);
            let steps = format!("0% {{ opacity: 0 }} {percent:.1}%, 100% {{ opacity: 1 }}");
            writeln!(style, "@keyframes {name} {{ {steps} }}").unwrap();
            writeln!(style, "#{name} {{ animation: {name} {total}s step-end infinite }}").unwrap();
        }
        let opacity = u8::from(number == 0);
        let Capture { drawing, ink } = &frame.screen;
        let caption = format!("{}/{} · {}", number + 1, frames.len(), frame.caption);
        let font = "font-size='16' font-weight='bold'";
        write!(groups, "<g id='{name}' opacity='{opacity}'>\n{drawing}").unwrap();
        writeln!(groups, "<text {caption_at} fill='{ink}' {font}>{caption}</text>\n</g>").unwrap();
        start += frame.seconds;
    }
    let content = format!(
        "<style>@media (prefers-reduced-motion: no-preference) {{\n{style}}}</style>\n{groups}"
    );
    svg(screen_height() + CAPTION, &content)
}

fn svg(height: f32, content: &str) -> String {
    let width = left(SIZE.0) + MARGIN;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width:.0}' height='{height}' \
         viewBox='0 0 {width:.0} {height}' font-size='14' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace'>\n{content}</svg>\n"
    )
}

fn left(column: u16) -> f32 {
    MARGIN + f32::from(column) * CELL.0
}

fn screen_height() -> f32 {
    f32::from(SIZE.1) * CELL.1 + 2.0 * MARGIN
}

#[derive(Clone, PartialEq)]
struct Look {
    ink: String,
    paper: String,
    bold: bool,
    underline: bool,
}

fn look(cell: &vt100::Cell) -> Look {
    let colour = |colour| match colour {
        vt100::Color::Rgb(r, g, b) => format!("#{r:02x}{g:02x}{b:02x}"),
        other => panic!("the theme leaves {other:?} to the terminal"),
    };
    let (fg, bg) = (colour(cell.fgcolor()), colour(cell.bgcolor()));
    let (ink, paper) = if cell.inverse() { (bg, fg) } else { (fg, bg) };
    Look { ink, paper, bold: cell.bold(), underline: cell.underline() }
}

/// Each character is placed by itself, so that columns line up in whatever font a browser has.
fn draw(screen: &vt100::Screen) -> String {
    let page = look(screen.cell(0, 0).unwrap()).paper;
    let mut shapes = String::new();
    let mut text = String::new();
    for row in 0..SIZE.1 {
        let top = MARGIN + f32::from(row) * CELL.1;
        let cells: Vec<_> = (0..SIZE.0).map(|x| (x, screen.cell(row, x).unwrap())).collect();
        for run in cells.chunk_by(|one, next| look(one.1) == look(next.1)) {
            let Look { ink, paper, bold, underline } = look(run[0].1);
            let (x, end) = (left(run[0].0), left(run[run.len() - 1].0 + 1));
            if paper != page {
                let size = format!("width='{:.1}' height='{}'", end - x + 0.4, CELL.1);
                writeln!(shapes, "<rect x='{x:.1}' y='{top}' {size} fill='{paper}'/>").unwrap();
            }
            let (mut places, mut letters, mut lines) = (vec![], String::new(), String::new());
            for (column, cell) in run {
                let x = left(*column);
                match cell.contents() {
                    "" | " " => {}
                    "─" => write!(lines, "M{x:.1} {}h{}", top + CELL.1 / 2.0, CELL.0).unwrap(),
                    "│" => write!(lines, "M{:.1} {top}v{}", x + CELL.0 / 2.0, CELL.1).unwrap(),
                    letter => {
                        places.push(format!("{x:.1}"));
                        letters += &letter.replace('&', "&amp;").replace('<', "&lt;");
                    }
                }
            }
            if !lines.is_empty() {
                writeln!(shapes, "<path d='{lines}' stroke='{ink}'/>").unwrap();
            }
            if !letters.is_empty() {
                let weight = if bold { " font-weight='bold'" } else { "" };
                let line = if underline { " text-decoration='underline'" } else { "" };
                let at = format!("x='{}' y='{}'", places.join(" "), top + 14.0);
                writeln!(text, "<text {at} fill='{ink}'{weight}{line}>{letters}</text>").unwrap();
            }
        }
    }
    format!("<rect width='100%' height='100%' rx='8' fill='{page}'/>\n{shapes}{text}")
}
