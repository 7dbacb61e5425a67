//! What a screen needs besides its item: a card's [`Reader`], with their roles and their keys.

use std::ops::Deref;

use super::keys::{Action, Keymap};
use crate::cards::reader::Reader;
use crate::cards::{Line, Tone};
use crate::model::user::User;

pub struct Context<'a> {
    pub reader: Reader<'a>,
    pub me: &'a User,
    pub keys: &'a Keymap,
}

impl<'a> Deref for Context<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.reader
    }
}

impl Context<'_> {
    pub fn key(&self, action: Action) -> Line {
        Tone::Accent.of(self.keys.label(action))
    }
}
