//! Adding providers to `sayso.toml`, and leaving every line that it had as it was.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use toml_edit::{DocumentMut, Item, Key, Table};

use crate::model::ids::ProviderName;
use crate::model::problem::Problem;
use crate::model::source::Source;
use crate::net::write_private;
use crate::server::home::{CONFIG_FILE, FIRST_CONFIG};

pub struct ConfigFile {
    pub path: PathBuf,
    source: Source,
    written: toml::Table,
    crlf: bool,
}

pub enum InConfig {
    Absent,
    /// It may have more keys, which somebody has added since.
    Same,
    Other,
}

impl ConfigFile {
    pub fn open(home: &Path) -> anyhow::Result<Self> {
        let path = home.join(CONFIG_FILE);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => FIRST_CONFIG.into(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let source = Source::decode(&path.to_string_lossy(), &bytes).map_err(Problem::from)?;
        let written = source.toml().map_err(Problem::from)?;
        Ok(Self { path, source, written, crlf: bytes.contains(&b'\r') })
    }

    pub fn presence(&self, name: &ProviderName, table: &Table) -> InConfig {
        let Some(there) = self.written.get("providers").and_then(|all| all.get(name.as_str()))
        else {
            return InConfig::Absent;
        };
        let new: toml::Table = table.to_string().parse().unwrap_or_default();
        let same = new.iter().all(|(key, value)| there.get(key) == Some(value))
            && there.get("args") == new.get("args");
        if same { InConfig::Same } else { InConfig::Other }
    }

    pub fn add(&mut self, name: &ProviderName, table: Table) -> anyhow::Result<()> {
        let text = &mut self.source.text;
        let mut document: DocumentMut = text.parse()?;
        if let Some(inline) = document.get_mut("providers").and_then(Item::as_inline_table_mut) {
            inline.insert(name.as_str(), table.into_inline_table().into());
            *text = document.to_string();
        } else {
            // At the very end, so that a setting which is commented out stays above every table.
            let gap = if text.is_empty() || text.ends_with('\n') { "\n" } else { "\n\n" };
            text.push_str(&format!("{gap}[providers.{}]\n{table}", Key::new(name.as_str())));
        }
        self.written = self.source.toml().map_err(Problem::from)?;
        Ok(())
    }

    /// Readable by its owner alone from now on, since a client's settings often hold secrets.
    pub fn save(&self) -> anyhow::Result<()> {
        let behind_links = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let ending = if self.crlf { "\r\n" } else { "\n" };
        write_private(&behind_links, &self.source.text.replace('\n', ending))
    }
}
