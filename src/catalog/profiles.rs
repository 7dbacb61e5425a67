//! Profiles: reviewed drafts for the tools of well-known servers. One grants nothing until it is admitted.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::text::Text;
use crate::providers::Inventory;

macro_rules! profiles {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../assets/profiles/", $name, ".toml")))),+]
    };
}

const FILES: [(&str, &str); 6] =
    profiles!("filesystem", "git", "memory", "fetch", "sqlite", "github");

#[expect(clippy::expect_used, reason = "the files are built in, and tested")]
static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let read = |(name, text)| Profile { name, ..toml::from_str(text).expect("a profile") };
    FILES.map(read).into()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: &'static str,
    /// A provider is of this kind if it lists all the tools of any one of these sets.
    known_by: Vec<Vec<Text>>,
    draft: Vec<Draft>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Draft {
    tools: Vec<Text>,
    /// Look-ups whose structured result the contract reads. Older servers answer in plain text.
    #[serde(default)]
    structured: Vec<Text>,
    /// All of a contract but its id, provider and tool.
    contract: String,
}

impl Profile {
    pub fn of(inventory: &Inventory) -> Option<&'static Self> {
        let lists = |tools: &Vec<Text>| tools.iter().all(|tool| inventory.tools.contains_key(tool));
        PROFILES.iter().find(|profile| profile.known_by.iter().any(lists))
    }

    /// The drafts of a tool, the fullest first. `{provider}` in one stands for the provider's name.
    pub fn drafts(&self, tool: &Text, inventory: &Inventory) -> Vec<&str> {
        let is_structured = |tool| {
            inventory.tools.get(tool).is_some_and(|it| it.definition["outputSchema"].is_object())
        };
        let fitting = self
            .draft
            .iter()
            .filter(|it| it.tools.contains(tool) && it.structured.iter().all(is_structured));
        fitting.map(|draft| draft.contract.as_str()).collect()
    }
}
