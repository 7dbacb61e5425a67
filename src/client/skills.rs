//! Reading a skill's folder.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use walkdir::WalkDir;

use crate::model::skill::{Content, Folder, MOST_BYTES, MOST_FILES};
use crate::model::text::Text;
use crate::refuse;

/// Reads every file, hidden ones too, and follows no link within the folder.
pub fn read_folder(dir: &Path) -> anyhow::Result<Folder> {
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let root = dir.canonicalize().with_context(|| unreadable(dir))?;
    if !root.is_dir() {
        refuse!(Invalid, "{} is not a folder; name the one that holds SKILL.md", dir.display());
    }
    let (mut files, mut room) = (BTreeMap::new(), MOST_BYTES);
    for entry in WalkDir::new(&root).min_depth(1) {
        let entry = entry.with_context(|| unreadable(dir))?;
        let (path, kind) = (entry.path(), entry.file_type());
        let name = with_slashes(path.strip_prefix(&root)?)?;
        let content = if kind.is_dir() {
            continue;
        } else if kind.is_symlink() {
            let target = std::fs::read_link(path).with_context(|| unreadable(path))?;
            Content::Link(with_slashes(&target)?)
        } else if kind.is_file() {
            let bytes = read_at_most(path, room + 1).with_context(|| unreadable(path))?;
            let Some(left) = room.checked_sub(bytes.len()) else {
                refuse!(Invalid, "a skill has at most {MOST_BYTES} bytes; {name} goes past that");
            };
            room = left;
            Content::of(&bytes)
        } else {
            refuse!(Invalid, "{name} is neither a file, a folder nor a link");
        };
        files.insert(name, content);
        if files.len() > MOST_FILES {
            refuse!(Invalid, "a skill has at most {MOST_FILES} files");
        }
    }
    // A client knows a skill by the name under which it is installed, which may be a link's.
    let name = dir.file_name().or(root.file_name()).unwrap_or_default();
    Ok(Folder { name: name.to_string_lossy().as_ref().into(), files })
}

fn read_at_most(file: &Path, most: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![];
    std::fs::File::open(file)?.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn with_slashes(path: &Path) -> anyhow::Result<Text> {
    let Some(text) = path.to_str() else {
        refuse!(Invalid, "the name {} is not UTF-8", path.display());
    };
    Ok(text.replace(std::path::MAIN_SEPARATOR, "/").into())
}
