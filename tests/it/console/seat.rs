//! The console's real state, drawing and requests, with the test as its driver: the test decides
//! when time passes, when news arrives and what the network loses.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::FixedOffset;
use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use sayso::api::Pulse;
use sayso::client::{Client, Error};
use sayso::console::io::{acts, reads};
use sayso::console::request::Act;
use sayso::console::settings::Settings;
use sayso::console::state::{Effect, Message, State};
use sayso::console::view;
use unicode_width::UnicodeWidthStr;

/// A person's pause between two keys.
const KEYSTROKE: u64 = 80;

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Up,
    /// Nothing is answered, and nothing says so.
    Silent,
    LosesReplies,
    LosesRequests,
}

pub struct Seat {
    pub state: State,
    pub network: Network,
    pub frame: Buffer,
    /// Every act that the console has sent.
    pub sent: Vec<Act>,
    /// What it has asked of the terminal.
    pub asked: Vec<Effect>,
    pub reads: usize,
    client: Client,
    uptime: Duration,
    pulse: Pulse,
}

impl Seat {
    pub async fn take(client: &Client) -> Self {
        Self::with(client, Settings::default()).await
    }

    pub async fn with(client: &Client, settings: Settings) -> Self {
        let settings = Settings { zone: FixedOffset::east_opt(0), ..settings };
        let mut seat = Self {
            state: State::new(settings, vec!["local".into()]),
            network: Network::Up,
            frame: Buffer::empty(Rect::new(0, 0, 80, 24)),
            sent: Vec::new(),
            asked: Vec::new(),
            reads: 0,
            client: client.clone(),
            uptime: Duration::ZERO,
            pulse: Pulse::default(),
        };
        seat.hear().await;
        seat
    }

    /// Gives the console a message, and carries out all that follows from it.
    pub async fn feed(&mut self, message: Message) {
        let mut messages = VecDeque::from([message]);
        while let Some(message) = messages.pop_front() {
            for effect in self.state.update(message, self.uptime) {
                messages.extend(self.carry_out(effect).await);
            }
        }
        self.resize(self.frame.area.width, self.frame.area.height);
    }

    async fn carry_out(&mut self, effect: Effect) -> Option<Message> {
        let lost = || Some(Message::Acted(vec![Err(Error::Lost("the connection broke".into()))]));
        self.reads += usize::from(matches!(effect, Effect::Read(_)));
        if let Effect::Send(acts) = &effect {
            self.sent.extend(acts.clone());
        }
        match (effect, self.network) {
            (Effect::AbandonReads, _) | (Effect::Read(_) | Effect::Send(_), Network::Silent) => {
                None
            }
            (Effect::Read(query), _) => {
                Some(Message::Answered(Box::new(reads::read(&self.client, query).await)))
            }
            (Effect::Send(_), Network::LosesRequests) => lost(),
            (Effect::Send(all), network) => {
                let results = acts::send(&self.client, all).await;
                if network == Network::Up { Some(Message::Acted(results)) } else { lost() }
            }
            (other, _) => {
                self.asked.push(other);
                None
            }
        }
    }

    /// Lets the console hear that the registry has changed.
    pub async fn hear(&mut self) {
        self.pulse.revision += 1;
        self.feed(Message::Pulse(self.pulse)).await;
        self.wait(60).await;
    }

    /// Time passes with no key. The server's heartbeat tells of no change.
    pub async fn wait(&mut self, millis: u64) {
        let end = self.uptime + Duration::from_millis(millis);
        while self.uptime < end {
            self.uptime = self.state.next_tick().clamp(self.uptime + Duration::from_millis(1), end);
            if self.network != Network::Silent {
                self.feed(Message::Pulse(self.pulse)).await;
            }
            self.feed(Message::Tick).await;
        }
    }

    /// Keys by their names in `console.toml`, between spaces, at a person's pace.
    pub async fn press(&mut self, keys: &str) -> &mut Self {
        self.press_every(KEYSTROKE, keys).await
    }

    pub async fn press_every(&mut self, millis: u64, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            self.wait(millis).await;
            self.feed(Message::Input(Event::Key(key(name)))).await;
        }
        self
    }

    pub async fn write(&mut self, text: &str) -> &mut Self {
        for c in text.chars() {
            self.feed(Message::Input(Event::Key(KeyCode::Char(c).into()))).await;
        }
        self
    }

    pub async fn command(&mut self, line: &str) -> &mut Self {
        self.press(":").await.write(line).await.press("enter").await
    }

    /// Takes a moment over a dialog, and confirms it.
    pub async fn confirm(&mut self) -> &mut Self {
        self.wait(1100).await;
        self.press("ctrl-s").await.wait(100).await;
        self
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.frame = Buffer::empty(Rect::new(0, 0, width, height));
        view::draw(&mut self.state, &mut self.frame);
        self
    }

    pub fn screen(&self) -> String {
        let row = |row: Rect| {
            let (mut text, mut x) = (String::new(), 0);
            while x < row.width {
                let symbol = self.frame[(x, row.y)].symbol();
                text.push_str(symbol);
                x += u16::try_from(symbol.width().max(1)).unwrap();
            }
            text.trim_end().to_owned()
        };
        self.frame.area.rows().map(row).collect::<Vec<_>>().join("\n")
    }

    /// The screen as running text, so that a phrase is found wherever it wraps.
    fn prose(&self) -> String {
        self.screen().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.prose().contains(text), "no {text:?} in:\n{}", self.screen());
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.prose().contains(text), "{text:?} is in:\n{}", self.screen());
        self
    }
}

pub fn key(name: &str) -> KeyEvent {
    match name.parse::<char>() {
        Ok(c) => KeyCode::Char(c).into(),
        Err(_) => crokey::parse(name).unwrap().into(),
    }
}
