//! The clients' placeholders, rewritten as Sayso's `${NAME}`.

use std::collections::BTreeSet;
use std::path::{MAIN_SEPARATOR_STR, Path};

use super::settings::{Placeholders, Server};

/// An input of such a name is no variable of the system's, and keeps its name.
const SECRET_ENDINGS: [&str; 4] = ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"];

pub struct Variables<'a> {
    /// What `${workspaceFolder}` stands for.
    pub workspace: &'a Path,
    pub server: &'a Server,
    /// Those that the result reads and that have no default.
    pub needed: BTreeSet<String>,
}

impl Variables<'_> {
    /// `own` are variables that the program is given and fills in by itself, as `mcp-remote` does.
    pub fn rewrite(&mut self, text: &str, own: &[&str]) -> Result<String, String> {
        let text = match self.server.placeholders {
            Placeholders::None => return Ok(literal(text)),
            Placeholders::Braced => text.to_owned(),
            Placeholders::Bare => braced(text),
        };
        let (mut rewritten, mut rest) = (String::new(), text.as_str());
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((inside, after)) = opened.split_once('}')
        {
            rewritten.push_str(before);
            if own.contains(&inside) {
                rewritten.push_str(&literal(&format!("${{{inside}}}")));
            } else {
                rewritten.push_str(&self.placeholder(inside)?);
            }
            rest = after;
        }
        Ok(rewritten + &literal(rest))
    }

    /// The placeholder for a variable of the server's environment.
    pub fn read(&mut self, name: &str) -> Result<String, String> {
        if !is_name(name) {
            return Err("it names an environment variable that no shell could set".into());
        }
        self.needed.insert(name.to_owned());
        Ok(format!("${{{name}}}"))
    }

    fn placeholder(&mut self, inside: &str) -> Result<String, String> {
        let path = |path: &Path| Ok(literal(&path.to_string_lossy()));
        match inside.split_once(':') {
            Some(("env", name)) => self.read(name),
            // VS Code would ask for it. Nobody is there to ask when a server starts.
            Some(("input", id)) => {
                let name = id.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
                let mut inputs = self.server.inputs.as_array().into_iter().flatten();
                let default =
                    inputs.find(|it| it["id"] == id).and_then(|it| it["default"].as_str());
                // Under its bare name, an input such as `home` or `path` would get the system's value.
                match default.filter(|it| !it.is_empty() && !it.contains(['}', '$'])) {
                    Some(default) => Ok(format!("${{INPUT_{name}:-{default}}}")),
                    None if is_name(&name)
                        && SECRET_ENDINGS.iter().any(|it| name.ends_with(it)) =>
                    {
                        self.read(&name)
                    }
                    None => self.read(&format!("INPUT_{name}")),
                }
            }
            Some((name, default)) if is_name(name) && default.starts_with('-') => {
                Ok(format!("${{{inside}}}"))
            }
            Some(_) => Err("it has a ${…} placeholder that only its client can fill in".into()),
            None => match inside {
                "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => path(self.workspace),
                "workspaceFolderBasename" => {
                    path(Path::new(self.workspace.file_name().unwrap_or_default()))
                }
                "CLAUDE_PLUGIN_ROOT" => path(self.workspace),
                "userHome" => path(&std::env::home_dir().ok_or("there is no home folder")?),
                "pathSeparator" | "/" => Ok(MAIN_SEPARATOR_STR.into()),
                name => self.read(name),
            },
        }
    }
}

/// Writes each `$NAME` as `${NAME}`.
fn braced(text: &str) -> String {
    let mut parts = text.split('$');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
        match part.split_at(end) {
            (name, rest) if is_name(name) => format!("{text}${{{name}}}{rest}"),
            _ => format!("{text}${part}"),
        }
    })
}

/// Text in which Sayso fills nothing in.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
