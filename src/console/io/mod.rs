//! The driver: the only part of the console that waits, reads or writes.

pub mod acts;
mod editor;
pub mod reads;
mod scan;
mod terminal;

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use terminal::{Signals, Terminal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::state::{Effect, Message, State};
use crate::client::{Client, Error};
use crate::console::Ending;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
const WITNESS_EVERY: Duration = Duration::from_secs(5);
/// A flood of input still gets a frame this often.
const INPUTS_PER_FRAME: usize = 256;

/// How long a frame waits for a card or a page, so that a quick answer shows no blank first.
const GRACE: Duration = Duration::from_millis(6);

/// The work under way for one login. Dropping it ends all of that work.
struct Link {
    client: Client,
    events: mpsc::Receiver<Message>,
    _listeners: JoinSet<()>,
    reads: JoinSet<Message>,
    acts: JoinSet<Message>,
}

impl Link {
    fn open(client: Client) -> Self {
        let (sender, events) = mpsc::channel(16);
        let mut listener = JoinSet::new();
        listener.spawn(witness(client.clone(), sender.clone()));
        listener.spawn(listen(client.clone(), sender));
        Self { client, events, _listeners: listener, reads: JoinSet::new(), acts: JoinSet::new() }
    }

    async fn next(&mut self) -> anyhow::Result<Message> {
        Ok(tokio::select! {
            Some(message) = self.acts.join_next() => message?,
            Some(message) = self.reads.join_next() => message?,
            Some(message) = self.events.recv() => message,
            else => anyhow::bail!("the console stopped listening to the registry"),
        })
    }
}

/// How long to wait before the next attempt to connect.
pub fn back_off(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(1 << failures.min(8)).min(SLOWEST_RETRY)
}

async fn listen(client: Client, to: mpsc::Sender<Message>) {
    let mut failures = 0;
    loop {
        let (mut events, mut pulses) = (client.events(), 0_u64);
        let error = loop {
            match events.next().await {
                Some(Ok(pulse)) => drop(to.send(Message::Pulse(pulse)).await),
                Some(Err(error)) => break error,
                None => break Error::Lost("the server closed the connection".into()),
            }
            pulses += 1;
        };
        // Every connection gets one pulse, even from a server that then drops it.
        failures = if pulses > 1 { 0 } else { failures + 1 };
        let _ = to.send(Message::Disconnected(error)).await;
        tokio::time::sleep(back_off(failures)).await;
    }
}

/// Checks that the server's history still has what this home saw of it.
async fn witness(client: Client, to: mpsc::Sender<Message>) {
    loop {
        // A server that cannot be reached is told of elsewhere, and an alarm outlasts it.
        let _ = client.witness().await;
        let alarm = match client.alarm() {
            Ok(alarm) => alarm.map(|it| format!("{it} Once you know why: `sayso audit accept`.")),
            Err(error) => Some(format!("The ledger's history cannot be checked: {error}")),
        };
        let _ = to.send(Message::Witnessed(alarm)).await;
        tokio::time::sleep(WITNESS_EVERY).await;
    }
}

pub(super) async fn drive(mut state: State, clients: Vec<Client>) -> anyhow::Result<Ending> {
    let started = Instant::now();
    let mut signals = Signals::listen()?;
    let mut terminal = Terminal::open(state.settings.mouse)?;
    let mut link = Link::open(clients[0].clone());
    let (mut message, mut undrawn, mut draw_by) = (Message::Tick, 0, None);
    loop {
        let mut follow_up = None;
        for effect in state.update(message, started.elapsed()) {
            let client = link.client.clone();
            match effect {
                Effect::Connect(login) => link = Link::open(clients[login].clone()),
                Effect::AbandonReads => link.reads = JoinSet::new(),
                Effect::Read(query) => {
                    link.reads.spawn(async move {
                        Message::Answered(Box::new(reads::read(&client, query).await))
                    });
                }
                Effect::Send(all) => {
                    link.acts.spawn(async move { Message::Acted(acts::send(&client, all).await) });
                }
                Effect::Edit(draft) => {
                    let saved = terminal.lend(|| editor::edit(&draft))?;
                    follow_up = Some(Message::Edited(saved.map_err(|it| format!("{it:#}"))));
                }
                Effect::Copy(text) => terminal.copy(&text)?,
                Effect::Bell => terminal.bell()?,
                Effect::Repaint => {
                    terminal.forget()?;
                    follow_up = Some(Message::Resumed);
                }
                Effect::Background => {
                    terminal.background()?;
                    follow_up = Some(Message::Resumed);
                }
                Effect::Quit => return Ok(Ending::Quit),
            }
        }
        if terminal.is_gone() {
            return terminal.farewell().map(|()| Ending::CutOff);
        }
        undrawn += 1;
        let now = started.elapsed();
        let in_grace = state.is_reading() && now < *draw_by.get_or_insert(now + GRACE);
        if !(terminal.has_input() || in_grace) || undrawn >= INPUTS_PER_FRAME {
            terminal.draw(&mut state)?;
            (undrawn, draw_by) = (0, None);
        }
        let tick = started + draw_by.into_iter().fold(state.next_tick(), Duration::min);
        message = match follow_up {
            Some(message) => message,
            // In this order: a dialog is armed by a tick, and only once all input has been read.
            None => tokio::select! {
                biased;
                () = signals.ended() => return Ok(Ending::CutOff),
                event = terminal.input() => match event {
                    Some(event) => Message::Input(event),
                    None => return Ok(Ending::CutOff),
                },
                () = tokio::time::sleep_until(tick.into()) => Message::Tick,
                message = link.next() => message?,
            },
        };
    }
}
