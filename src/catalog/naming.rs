//! Ids for a provider's tools, and names that every client takes.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::digest::Digest;
use crate::model::offering::Offering;
use crate::model::text::Text;
use crate::providers::Inventory;

/// Clients drop a whole server for one tool whose name is longer, or has other characters.
const LONGEST_NAME: usize = 64;
const LONGEST_SLUG: usize = 120;

#[derive(Default)]
pub struct Naming {
    prefix: String,
    /// How many of the provider's names come to each plain form.
    alike: BTreeMap<String, usize>,
    /// Names that other providers have too, and the provider's name to put before them.
    shared: Option<(String, BTreeSet<Text>)>,
}

fn plain(name: &str, also: &str) -> String {
    name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c) && !also.contains(c),
        "_",
    )
}

impl Naming {
    pub fn of(inventory: &Inventory, prefix: &str) -> Self {
        let mut alike = BTreeMap::new();
        inventory
            .tools
            .keys()
            .for_each(|name| *alike.entry(plain(name.raw(), "")).or_default() += 1);
        Self { prefix: prefix.to_owned(), alike, shared: None }
    }

    pub fn beside(self, provider: &str, shared: BTreeSet<Text>) -> Self {
        Self { shared: Some((format!("{provider}_"), shared)), ..self }
    }

    /// The end of its capability's id.
    pub fn slug(&self, tool: &str, offering: Offering) -> String {
        let slug = match offering {
            Offering::Tool => plain(tool, "."),
            Offering::Instructions => return "server.instructions".into(),
            _ => {
                let name = plain(offering.bare_name(tool), ".");
                let words: Vec<_> = name.split('_').filter(|word| !word.is_empty()).collect();
                format!("{offering}.{}", words.join("_"))
            }
        };
        self.distinct(tool, slug, LONGEST_SLUG)
    }

    /// A name for agents, if its own will not do.
    pub fn expose_as(&self, tool: &Text, offering: Offering) -> Option<String> {
        let own = format!("{}{}", self.prefix, offering.bare_name(tool.raw()));
        let provider =
            self.shared.as_ref().filter(|it| self.prefix.is_empty() && it.1.contains(tool));
        let name = format!("{}{own}", provider.map_or("", |it| &it.0));
        let name = match offering {
            Offering::Tool if plain(&name, "") == name && name.len() <= LONGEST_NAME => name,
            Offering::Tool => self.distinct(tool.raw(), plain(&name, ""), LONGEST_NAME),
            Offering::Prompt => name,
            _ => return None,
        };
        Some(name).filter(|name| *name != own)
    }

    /// Ends with part of the tool's digest where it was cut, or has lost what set it apart.
    fn distinct(&self, tool: &str, mut name: String, longest: usize) -> String {
        let is_shared = self.alike.get(&plain(tool, "")).is_some_and(|count| *count > 1);
        if name.len() > longest || name != tool && (is_shared || !tool.is_ascii()) {
            let digest = Digest::of_bytes(tool.as_bytes()).half();
            name.truncate(longest - 7);
            let kept = name.trim_matches('_');
            return format!(
                "{}_{:06x}",
                if kept.is_empty() { "tool" } else { kept },
                digest & 0xff_ffff
            );
        }
        name
    }
}

const READS: &str =
    "get list read search find fetch show describe view query count check lookup preview validate";
const WRITES: &str = "delete remove drop destroy purge erase truncate wipe send write create update edit insert \
    upload publish transfer move rename modify add set put";

/// Whether the verb of a name, or one that `and`, `or` or `then` joins to it, says that it writes.
pub fn sounds_like_a_write(tool: &str) -> bool {
    let mut spaced = String::new();
    for character in tool.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let spaced = spaced.to_lowercase();
    let words: Vec<_> = spaced.split(|c: char| !c.is_alphanumeric()).collect();
    let is_in = |verbs: &str, word: &str| verbs.split(' ').any(|verb| verb == word);
    words.split(|word| ["and", "or", "then"].contains(word)).any(|clause| {
        let verb = clause.iter().find(|word| is_in(READS, word) || is_in(WRITES, word));
        verb.is_some_and(|verb| is_in(WRITES, verb))
    })
}
