//! The one table of keys. The footer, the help, `console.toml` and the manual all come from it.

use std::collections::BTreeMap;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::model::source::near_match;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Group {
    Decide,
    Review,
    Operate,
    Follow,
    Move,
    Lists,
    Console,
    Dialogs,
}

pub struct Binding {
    pub action: Action,
    pub group: Group,
    /// Its name in `console.toml` and after `:`.
    pub name: &'static str,
    keys: &'static str,
    pub help: &'static str,
}

macro_rules! bindings {
    ($($group:ident { $($action:ident $name:literal $keys:literal $help:literal,)+ })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Action { $($($action,)+)+ }

        pub const BINDINGS: &[Binding] = &[$($(Binding {
            action: Action::$action, group: Group::$group, name: $name, keys: $keys, help: $help,
        },)+)+];
    };
}

bindings! {
    Decide {
        Approve "approve" "a" "Approve a held call, with a scope and an expiry",
        Deny "deny" "d" "Deny a call, with a reason",
        CounterOffer "offer" "O" "Approve other arguments in a held call's place",
        Settle "settle" "s" "Say whether a doubtful call happened",
        Resolve "resolve" "r" "Resolve an incident",
    }
    Review {
        Propose "propose" "p" "Write a tool's contract in a form",
        Edit "edit" "e" "Write or change a contract in $EDITOR",
        Qualify "qualify" "Q" "Run a candidate's checks and cases",
        Admit "admit" "a" "Admit a version or a skill",
        Accept "accept" "a" "Accept a change, which admits a new version",
        AcceptMany "accept-many" "A" "Accept every change up to a class",
        Adopt "adopt" "A" "Draft and admit all of a provider's tools",
        Reject "reject" "d" "Reject a candidate, a skill or a change",
        Resume "resume" "r" "Resume a suspended capability",
    }
    Operate {
        Stop "stop" "!" "Stop an agent, user, tenant or provider, or more",
        Lift "lift" "l" "Lift a stop",
        Suspend "suspend" "s" "Suspend a capability",
        Revoke "revoke" "X" "Revoke a capability, skill, delegation or grant",
        Delegate "delegate" "+" "Issue a delegation",
        Renew "renew" "r" "Renew a delegation, or a capability's review",
        Extend "extend" "e" "Extend a delegation to more capabilities",
        Recheck "recheck" "r" "Reload the providers and compare them with their pins",
        LogIn "log-in" "L" "Log in to a provider",
        Retry "retry" "r" "Send a failing page again",
        Verify "verify" "V" "Verify the whole ledger",
    }
    Follow {
        Open "open" "enter" "Open the selected item, or a report row's calls",
        Back "back" "esc" "Go back, or clear the marks or the filter",
        ToCall "call" "o" "Open the call",
        ToSource "source" "F" "Open the call whose result a target came from",
        ToTimeline "timeline" "T" "Open the call's timeline",
        ToCapability "capability" "c" "Open the capability version",
        ToDelegation "delegation" "D" "Open the delegation",
        ToIncident "incident" "i" "Open the incident",
        ToSubject "subject" "f" "Open what a ledger record or a page is about",
        ToDrift "change" "w" "Open the change that suspended a capability",
    }
    Move {
        Down "down" "j down" "Next item or line",
        Up "up" "k up" "Previous item or line",
        First "first" "g home" "First item or line",
        Last "last" "G end" "Last item or line",
        PageDown "page-down" "J pagedown" "Scroll the card down",
        PageUp "page-up" "K pageup" "Scroll the card up",
        NextPart "next-part" "n" "Jump to the card's next section or change",
        PreviousPart "previous-part" "N" "Jump to the one before",
        Approvals "approvals" "1" "Approvals",
        Admissions "admissions" "2" "Admissions: candidates, tools and skills",
        Drift "drift" "3" "Drift",
        Effects "effects" "4" "Effects and incidents",
        Capabilities "capabilities" "5" "Capabilities, delegations, grants and stops",
        Audit "audit" "6" "Audit: the ledger, calls and pages",
        Report "report" "7" "Report: a week's calls and decisions",
        NextList "next-list" "tab right" "Next list",
        PreviousList "previous-list" "backtab left" "Previous list",
    }
    Lists {
        Filter "filter" "/" "Filter the list",
        Mark "mark" "space" "Mark the item for a batch",
        MarkAll "mark-all" "*" "Mark all that this page shows",
        Sort "sort" "S" "Sort the list by the next column",
        Reverse "reverse" "R" "Turn the order around",
        All "all" "." "Show or hide what is finished",
    }
    Console {
        Command "command" ":" "Go to a list or an id, or run an action by name",
        Copy "copy" "y" "Copy the id",
        CopyJson "copy-json" "Y" "Copy the item as JSON",
        Raw "json" "v" "Show the item as JSON",
        Sources "contract" "C" "Show a capability's schema and TOML",
        Unified "unified" "u" "Show diffs unified or side by side",
        Times "times" "t" "Show exact or relative times",
        Switch "switch" "@" "Switch to the next login",
        Refresh "refresh" "ctrl-l" "Read everything again and repaint",
        Background "background" "ctrl-z" "Return to the shell until `fg`",
        Help "help" "?" "Show the keys",
        Quit "quit" "q" "Quit; ctrl-c always does",
    }
    Dialogs {
        Confirm "confirm" "ctrl-s" "Confirm",
        Cancel "cancel" "esc" "Cancel, or go back to the form",
        NextField "next-field" "tab enter" "Next field; left and right change a choice",
        PreviousField "previous-field" "backtab" "Previous field",
        ReadOn "read-on" "pagedown down" "Scroll down; in a short dialog, the next field",
        ReadBack "read-back" "pageup up" "Scroll up; in a short dialog, the previous field",
        ReadEnd "read-end" "ctrl-g" "Scroll to the end",
        Reedit "editor" "ctrl-o" "Open the draft contract in $EDITOR",
    }
}

impl Action {
    pub fn binding(self) -> &'static Binding {
        &BINDINGS[self as usize]
    }

    /// Whether its key may open a dialog, so that a person may go straight on to type a reason.
    pub fn is_decision(self) -> bool {
        matches!(self.binding().group, Group::Decide | Group::Review | Group::Operate)
    }

    pub fn named(name: &str) -> Option<Self> {
        BINDINGS.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.action)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Keymap(Vec<(KeyCombination, Action)>);

impl Default for Keymap {
    fn default() -> Self {
        let keys = BINDINGS.iter().flat_map(|binding| {
            binding.keys.split(' ').filter_map(|key| Some((parse(key).ok()?, binding.action)))
        });
        Self(keys.collect())
    }
}

impl Keymap {
    /// The default keys, with those of some actions replaced. An error names the action.
    pub fn with(chosen: BTreeMap<String, Vec<String>>) -> Result<Self, (String, String)> {
        let mut map = Self::default();
        let mut added = Vec::new();
        for (name, keys) in &chosen {
            let action = Action::named(name).ok_or_else(|| (name.clone(), no_such(name)))?;
            map.0.retain(|it| it.1 != action);
            for key in keys {
                added.push((name, parse(key).map_err(|cause| (name.clone(), cause))?, action));
            }
        }
        for (name, key, action) in added {
            map.check(key, action).map_err(|cause| (name.clone(), cause))?;
            map.0.push((key, action));
        }
        Ok(map)
    }

    fn check(&self, key: KeyCombination, action: Action) -> Result<(), String> {
        let group = action.binding().group;
        if action == Action::Confirm && !is_deliberate(key) {
            return Err("must be ctrl or alt with a letter, or a function key, and no key that \
                a terminal sends for a line's end, the end of input or an interrupt"
                .into());
        }
        let is_text = matches!(*key.codes.first(), KeyCode::Char(_))
            && (key.modifiers - KeyModifiers::SHIFT).is_empty();
        if group == Group::Dialogs && is_text {
            return Err("must not be a character, since dialogs have text fields".into());
        }
        let clashes = |other: &Action| match (group, other.binding().group) {
            (Group::Dialogs, Group::Dialogs) => true,
            (Group::Dialogs, _) | (_, Group::Dialogs) => false,
            // Decisions may share a key as they do by default, where no item offers both.
            _ => action.binding().keys != other.binding().keys,
        };
        match self.bound_to(key).filter(|other| *other != action).find(clashes) {
            Some(other) => Err(format!("{} is the key of `{}`", label(key), other.binding().name)),
            None => Ok(()),
        }
    }

    fn bound_to(&self, key: KeyCombination) -> impl Iterator<Item = Action> {
        self.0.iter().filter(move |it| it.0 == key).map(|it| it.1)
    }

    /// What a key can mean, inside a dialog or outside.
    pub fn actions(&self, event: KeyEvent, in_dialog: bool) -> Vec<Action> {
        let applies = |action: &Action| (action.binding().group == Group::Dialogs) == in_dialog;
        self.bound_to(combination(event)).filter(applies).collect()
    }

    pub fn labels(&self, action: Action) -> impl Iterator<Item = String> {
        self.0.iter().filter(move |it| it.1 == action).map(|it| label(it.0))
    }

    /// The main key of an action, or the command that stands in for it.
    pub fn label(&self, action: Action) -> String {
        self.labels(action).next().unwrap_or_else(|| format!(":{}", action.binding().name))
    }
}

fn no_such(name: &str) -> String {
    match near_match(name, BINDINGS.iter().map(|it| it.name)) {
        Some(near) => format!("there is no such action; did you mean `{near}`?"),
        None => "there is no such action; the help (?) names them all".into(),
    }
}

fn is_deliberate(key: KeyCombination) -> bool {
    match (*key.codes.first(), key.modifiers) {
        (KeyCode::F(_), _) => true,
        (KeyCode::Char(c), KeyModifiers::CONTROL) => {
            c.is_ascii_lowercase() && !"cdhijm".contains(c)
        }
        (KeyCode::Char(c), KeyModifiers::ALT) => c.is_ascii_lowercase(),
        _ => false,
    }
}

/// Terminals disagree on whether `?` comes with shift.
fn combination(mut event: KeyEvent) -> KeyCombination {
    if matches!(event.code, KeyCode::Char(c) if !c.is_ascii_alphabetic()) {
        event.modifiers.remove(KeyModifiers::SHIFT);
    }
    event.into()
}

fn parse(text: &str) -> Result<KeyCombination, String> {
    match text.parse::<char>() {
        Ok(c) => Ok(combination(KeyCode::Char(c).into())),
        Err(_) => crokey::parse(&text.trim().replace('+', "-"))
            .ok()
            .filter(|key| key.is_ansi_compatible())
            .ok_or_else(|| format!("{text:?} is not a key such as \"x\", \"ctrl-x\" or \"f2\"")),
    }
}

fn label(key: KeyCombination) -> String {
    match *key.codes.first() {
        KeyCode::Char(c) if c != ' ' && (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
            c.into()
        }
        KeyCode::BackTab => "shift-tab".into(),
        _ => key.to_string().to_lowercase(),
    }
}
