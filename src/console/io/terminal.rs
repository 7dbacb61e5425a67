//! Taking the terminal, and giving it back on every way out.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
    Event,
};
use crossterm::style::Print;
use crossterm::terminal::{
    self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, SetTitle,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tokio::sync::mpsc;

use crate::console::state::State;
use crate::console::view;

const PUSH_TITLE: &str = "\x1b[22;0t";
const POP_TITLE: &str = "\x1b[23;0t";
/// How soon the reader notices that another program is to have the keyboard.
const READER_PATIENCE: Duration = Duration::from_millis(100);

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    mouse: bool,
    reader: Reader,
    /// What is on screen.
    frame: Buffer,
    title: String,
}

impl Terminal {
    pub fn open(mouse: bool) -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        take(mouse)?;
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let (frame, title) = Default::default();
        Ok(Self { backend, mouse, reader: Reader::start(), frame, title })
    }

    pub async fn input(&mut self) -> Option<Event> {
        self.reader.events.recv().await
    }

    pub fn has_input(&self) -> bool {
        !self.reader.events.is_empty()
    }

    /// It has hung up, or a panic on another thread has given it back.
    pub fn is_gone(&self) -> bool {
        !TAKEN.load(Ordering::SeqCst) || !io::stdin().is_terminal()
    }

    pub fn farewell(&self) -> anyhow::Result<()> {
        anyhow::ensure!(TAKEN.load(Ordering::SeqCst), "the console closed after an internal error");
        Ok(())
    }

    /// Writes only the cells that changed, and nothing at all if none did.
    pub fn draw(&mut self, state: &mut State) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let mut frame = Buffer::empty(Rect::new(0, 0, width, height));
        view::draw(state, &mut frame);
        if frame.area != self.frame.area {
            queue!(self.backend, Clear(ClearType::All))?;
            self.frame = Buffer::empty(frame.area);
        }
        if frame != self.frame {
            self.backend.draw(self.frame.diff(&frame).into_iter())?;
            self.frame = frame;
        }
        if state.title() != self.title {
            self.title = state.title();
            queue!(self.backend, SetTitle(&self.title))?;
        }
        Write::flush(&mut self.backend)
    }

    /// Makes the next frame a whole one.
    pub fn forget(&mut self) -> io::Result<()> {
        (self.frame, self.title) = Default::default();
        execute!(self.backend, cursor::Hide)
    }

    pub fn bell(&mut self) -> io::Result<()> {
        execute!(self.backend, Print('\x07'))
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.backend, CopyToClipboard::to_clipboard_from(text))
    }

    pub fn background(&mut self) -> io::Result<()> {
        self.lend(|| {
            #[cfg(unix)]
            let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGTSTP);
        })
    }

    /// Lets something else use the terminal. Keys typed ahead of it are dropped.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        self.reader.stop();
        give_back();
        let result = borrower();
        take(self.mouse)?;
        self.reader = Reader::start();
        self.forget()?;
        Ok(result)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.reader.stopping.store(true, Ordering::SeqCst);
        give_back();
    }
}

fn take(mouse: bool) -> io::Result<()> {
    terminal::enable_raw_mode()?;
    TAKEN.store(true, Ordering::SeqCst);
    let mut out = io::stdout();
    execute!(out, EnterAlternateScreen, cursor::Hide, Print(PUSH_TITLE))?;
    // The old Windows console has no bracketed paste. Dialogs guard against bursts regardless.
    let _ = execute!(out, EnableBracketedPaste);
    if mouse { execute!(out, EnableMouseCapture) } else { Ok(()) }
}

/// Each step is tried, whether or not the one before it worked.
fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let mut out = io::stdout();
        let _ = execute!(out, DisableMouseCapture);
        let _ = execute!(out, DisableBracketedPaste);
        let _ = execute!(out, SetTitle(""), Print(POP_TITLE), cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

/// Reads input on a thread of its own: on a terminal that has hung up, crossterm's read never
/// returns, and the console must still be able to end.
struct Reader {
    events: mpsc::Receiver<Event>,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Reader {
    fn start() -> Self {
        let (sender, events) = mpsc::channel(4096);
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = stopping.clone();
        let thread = std::thread::spawn(move || {
            while !stop.load(Ordering::SeqCst) {
                if event::poll(READER_PATIENCE)? && sender.blocking_send(event::read()?).is_err() {
                    break;
                }
            }
            Ok(())
        });
        Self { events, stopping, thread: Some(thread) }
    }

    fn stop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        self.events.close();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The signals that end the console.
pub struct Signals {
    #[cfg(unix)]
    each: Vec<tokio::signal::unix::Signal>,
}

impl Signals {
    #[cfg(unix)]
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind as Kind, signal};
        let kinds = [Kind::hangup(), Kind::terminate(), Kind::interrupt(), Kind::quit()];
        Ok(Self { each: kinds.into_iter().map(signal).collect::<io::Result<_>>()? })
    }

    #[cfg(unix)]
    pub async fn ended(&mut self) {
        futures_util::future::select_all(self.each.iter_mut().map(|it| Box::pin(it.recv()))).await;
    }

    #[cfg(not(unix))]
    pub fn listen() -> io::Result<Self> {
        Ok(Self {})
    }

    #[cfg(not(unix))]
    pub async fn ended(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}
