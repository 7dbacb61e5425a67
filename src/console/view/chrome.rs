//! What is on every screen: header, tabs, status line and footer.

use ratatui::layout::Rect;
use strum::IntoEnumIterator;

use super::{Canvas, cells, entry};
use crate::cards::reader::largest_unit;
use crate::cards::text::{counted, sentence};
use crate::cards::{Line, Tone};
use crate::console::keys::Action;
use crate::console::screens::Screen;
use crate::console::state::{Connection, Overlay, Spot, State};
use crate::model::time::Span;

const STATUS_LINES: usize = 3;

pub(super) fn header(state: &State, canvas: &mut Canvas, area: Rect) {
    let mut left = vec![Tone::Accent.of("Sayso")];
    let mut right = Vec::new();
    let login = state.logins.get(state.login).map_or("", String::as_str);
    match state.overview() {
        None => left.push(login.into()),
        Some(overview) => {
            let me = overview.me.id.as_str();
            left.extend([Tone::Strong.of(me), Tone::Plain.of(&overview.environment)]);
            left.extend((login != me).then(|| login.into()));
            left.push(Tone::Muted.of(&overview.registry));
            right.extend(overview.stops.first().map(|stop| {
                let more = Some(overview.stops.len() - 1).filter(|more| *more > 0);
                let more = more.map(|more| format!(" +{more}")).unwrap_or_default();
                let scope = Line::from(stop.scope.to_string()).clipped(22).text();
                Tone::Alarm.of(format!(" STOPPED: {scope}{more} "))
            }));
            let down = usize::try_from(overview.counts.providers_down).unwrap_or(usize::MAX);
            right.extend((down > 0).then(|| Tone::Danger.of(counted(down, "provider") + " down")));
            let failing = usize::try_from(overview.counts.deliveries_failing).unwrap_or(usize::MAX);
            right.extend(
                (failing > 0).then(|| Tone::Danger.of(counted(failing, "page") + " failing")),
            );
        }
    }
    right.extend(state.settings.read_only.then(|| Tone::Warning.of("read-only")));
    right.push(match (&state.session.connection, state.staleness()) {
        (Connection::Connecting, _) => Tone::Muted.of("○ connecting"),
        (_, None) if state.overview().is_none() => Tone::Muted.of("○ connecting"),
        (_, None) => Tone::Good.of("● live"),
        _ if state.overview().is_none() => Tone::Alarm.of(" OFFLINE "),
        _ => {
            let age = Span::seconds(state.silence().as_secs().try_into().unwrap_or(0));
            Tone::Alarm.of(format!(" STALE {} ", largest_unit(age)))
        }
    });
    canvas.ends(area, Line::join(left, " · "), Line::join(right, "  "));
}

pub(super) fn tabs(state: &mut State, canvas: &mut Canvas, area: Rect) {
    let tab = |screen: Screen, numbered: bool, letters: usize, pad: &str| {
        let count = state.overview().map_or(0, |overview| screen.count(&overview.counts));
        let count = (count > 0).then(|| Tone::Warning.of(format!("({count})")));
        let active = screen.lists().contains(&state.list);
        let name = screen.to_string();
        let name: String = name.chars().take(if active { usize::MAX } else { letters }).collect();
        let key = state.settings.keys.label(screen.action());
        let line = Line::blank(1) + numbered.then(|| Tone::Muted.of(key + " ")) + name + count;
        if active { (line + " ").toned(Tone::Cursor) } else { line + pad }
    };
    let forms = [
        (true, usize::MAX, " "),
        (false, usize::MAX, " "),
        (false, usize::MAX, ""),
        (false, 3, ""),
        (true, 0, ""),
    ];
    let forms = forms.map(|(numbered, letters, pad)| -> Vec<_> {
        Screen::iter().map(|screen| (screen, tab(screen, numbered, letters, pad))).collect()
    });
    let fits = |tabs: &Vec<(Screen, Line)>| {
        tabs.iter().map(|it| it.1.width()).sum::<usize>() <= area.width.into()
    };
    let mut x = area.x;
    for (screen, line) in forms.into_iter().find(fits).unwrap_or_default() {
        let spot = Rect { x, width: cells(line.width()), ..area };
        x += spot.width;
        canvas.line(spot, line);
        state.measures.spots.push((spot, Spot::Tab(screen.lists()[0])));
    }
}

/// The lines above the footer. Outside a dialog there is always one, so that nothing jumps.
pub(super) fn status(state: &State, width: usize) -> Vec<Line> {
    let lost = state.staleness().filter(|_| state.session.connection != Connection::Connecting);
    let lost = lost.map(|why| Tone::Danger.of(format!("✗ {}. Trying again.", sentence(why))));
    let open = state.unanswered().map(|it| Tone::Warning.of(it));
    let line = match &state.overlay {
        Some(Overlay::Dialog(_)) => match open.filter(|_| lost.is_some()).or(lost) {
            None => return Vec::new(),
            line => line,
        },
        Some(Overlay::Command(input)) => {
            let names = State::completions(input.value()).join("  ");
            return vec![Tone::Muted.of(names)];
        }
        _ => Some(Line::join([state.notice.clone().into(), open.or(lost).into()], "  ")),
    };
    let unreachable = state.overview().map_or(&[][..], |overview| &overview.unreachable);
    let standing = unreachable.first().map(|first| {
        let more = (unreachable.len() > 1)
            .then(|| format!(" `sayso doctor` lists {} more.", unreachable.len() - 1));
        Tone::Danger
            .of(format!("! {}{}", first.summary.raw(), more.unwrap_or_default()))
            .clipped(width)
    });
    let expiring = state.overview().and_then(|overview| {
        let summary = overview.expiring.first()?.summary(overview.now);
        Some(Tone::Warning.of(format!("! {summary}. Renew it in :delegations")).clipped(width))
    });
    in_few_lines(line.filter(|it| !it.is_empty()).or(standing).or(expiring).into(), width)
}

pub(super) fn alarm(state: &State, width: usize) -> Vec<Line> {
    let alarm = state.session.alarm.as_ref().map(|it| Tone::Alarm.of(format!("ALARM  {it}")));
    alarm.map(|line| in_few_lines(line, width)).unwrap_or_default()
}

/// The last line takes all that is left, and shows where it is cut.
fn in_few_lines(line: Line, width: usize) -> Vec<Line> {
    let mut lines = line.wrapped(width);
    let rest = lines.split_off(lines.len().min(STATUS_LINES - 1));
    lines.extend(rest.into_iter().reduce(|all, line| all + line));
    lines
}

pub(super) fn footer(state: &State, canvas: &mut Canvas, area: Rect) {
    let room = usize::from(area.width);
    let prompt = |sign, input| Tone::Accent.of(sign) + entry(input, room.saturating_sub(1));
    match &state.overlay {
        Some(Overlay::Filter(input)) => return canvas.line(area, prompt("/", input)),
        Some(Overlay::Command(input)) => return canvas.line(area, prompt(":", input)),
        Some(_) => return canvas.line(area, hint(state, Action::Back, true)),
        None => {}
    }
    let help = hint(state, Action::Help, true) + "  " + hint(state, Action::Quit, true);
    let mut keys = Line::default();
    for (action, allowed) in applicable(state) {
        let more = hint(state, action, allowed) + "  ";
        if keys.width() + more.width() + help.width() < room {
            keys = keys + more;
        }
    }
    canvas.ends(area, keys, help);
}

/// The keys that apply, the most useful first, each with whether I may use it.
fn applicable(state: &State) -> Vec<(Action, bool)> {
    let mut actions = Vec::new();
    let (card, context) = (state.card(), state.context());
    if let Some((card, context)) = card.as_ref().zip(context) {
        let free = state.obstacle().is_none();
        actions.extend(card.offers(&context).into_iter().map(|it| (it.0, free && it.1.is_ok())));
    }
    for action in state.list.starts() {
        let obstacle = state.obstacle().filter(|_| *action != Action::Verify);
        let hindrance = obstacle.or_else(|| state.refusal_to_start(*action));
        actions.push((*action, hindrance.is_none()));
    }
    let mut others = Vec::new();
    let narrowed = state
        .pane()
        .is_some_and(|it| !it.filter.is_empty() || !it.marks.is_empty() || it.scope.is_some());
    let in_list = state.session.trail.is_empty();
    others.extend((narrowed || !in_list).then_some(Action::Back));
    others.extend((in_list && card.is_some()).then_some(Action::Open));
    others.extend((in_list && state.list.screen().lists().len() > 1).then_some(Action::NextList));
    others.extend((state.logins.len() > 1).then_some(Action::Switch));
    others.extend(card.iter().flat_map(|card| card.views()));
    others.extend(card.iter().flat_map(|card| card.links()).map(|link| link.0));
    if in_list {
        others.extend([Action::Filter, Action::NextList, Action::Mark, Action::All]);
    }
    others.extend([Action::Raw, Action::Copy, Action::Command]);
    for action in others {
        if !actions.contains(&(action, true)) {
            actions.push((action, true));
        }
    }
    actions
}

/// A key and its name. One that I may not use is in brackets, and says why when pressed.
pub(super) fn hint(state: &State, action: Action, allowed: bool) -> Line {
    let (key, name) = (state.settings.keys.label(action), action.binding().name.replace('-', " "));
    if allowed {
        Tone::Accent.of(key) + " " + name
    } else {
        Tone::Muted.of(format!("({key} {name})"))
    }
}
