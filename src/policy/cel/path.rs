//! `path_under(path, folder)` and `visible_under(path, folder)`.

use cel::ExecutionError;
use cel::common::types::CelBool;
use cel::common::value::CowVal;

use super::text::text_at;

pub fn function<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    Ok(CowVal::owned(CelBool::from(is_under(text_at(&arguments, 0)?, text_at(&arguments, 1)?))))
}

pub fn visible<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    Ok(CowVal::owned(CelBool::from(is_visible(text_at(&arguments, 0)?, text_at(&arguments, 1)?))))
}

/// Inside, and no name below the folder begins with a dot. Windows also knows `.env` as `ENV~1`.
/// The folder itself is left out, since to move or remove it would take its dot-files too.
fn is_visible(path: &str, folder: &str) -> bool {
    let is_hidden = |name: &&str| {
        let mut after_tildes = name.split('~').skip(1);
        name.starts_with('.')
            || after_tildes.any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let has_hidden = |separators: &[char]| {
        let depth = steps(folder, separators).map_or(0, |steps| steps.len());
        steps(path, separators).is_some_and(|steps| steps.iter().skip(depth).any(is_hidden))
    };
    is_under(path, folder)
        && !is_under(folder, path)
        && !has_hidden(&['/', '\\'])
        && (folder.contains('\\') || !has_hidden(&['/']))
}

/// Judges the text alone: the files are the provider's, and may be on another machine. Whether
/// that machine reads `\` as a separator is unknown, so unless the folder is written with one, the
/// path must be inside on both readings.
fn is_under(path: &str, folder: &str) -> bool {
    let inside = |separators: &[char]| match (steps(path, separators), steps(folder, separators)) {
        (Some(path), Some(folder)) => path.starts_with(&folder),
        _ => false,
    };
    !folder.is_empty()
        && !path.contains('\0')
        && inside(&['/', '\\'])
        && (folder.contains('\\') || inside(&['/']))
}

/// Where a path starts, then its names with `.` and `..` resolved. `None` if it climbs above that.
fn steps<'a>(path: &'a str, separators: &[char]) -> Option<Vec<&'a str>> {
    let mut names = path.split(separators).peekable();
    // The root, a home (`~`) or a drive (`C:`).
    let start = names.next_if(|it| it.is_empty() || it.starts_with('~') || it.contains(':'));
    let mut steps = vec![start.unwrap_or(".")];
    for name in names {
        match name {
            "" | "." => {}
            ".." if steps.len() == 1 => return None,
            ".." => drop(steps.pop()),
            name => steps.push(name),
        }
    }
    (!path.is_empty()).then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::{is_under, is_visible};

    #[test]
    fn dot_files_and_dot_folders_are_not_visible() {
        assert!(is_visible("/.work/src/a.b/c.py", "/.work/src"));
        for path in [
            "src/.env",
            "src/.git/config",
            "src/a/../.env",
            r"src/a\.env",
            "src/ENV~1",
            "a",
            "src/",
        ] {
            assert!(!is_visible(&format!("/.work/{path}"), "/.work/src"), "{path}");
        }
    }

    #[test]
    fn paths_inside_the_folder_pass() {
        for (path, folder) in [
            ("/srv/share/a.txt", "/srv/share"),
            ("/srv/share", "/srv/share/"),
            ("/srv//share/./x/../a b.txt", "/srv/share"),
            ("/etc/passwd", "/"),
            ("docs/a.md", "./docs"),
            (r"C:\share\a.txt", r"C:\share"),
            ("C:/share/a.txt", r"C:\share"),
        ] {
            assert!(is_under(path, folder), "{path} under {folder}");
        }
    }

    #[test]
    fn every_way_out_fails() {
        for (path, folder) in [
            ("/srv/share/../secret", "/srv/share"),
            ("/srv/shared/a", "/srv/share"),
            ("srv/share/a", "/srv/share"),
            (r"/srv/share/..\secret", "/srv/share"),
            (r"/srv/share/a\b/../../secret", "/srv/share"),
            (r"/srv/share\a", "/srv/share"),
            ("/srv/share/a\0", "/srv/share"),
            ("../docs/a", "docs"),
            ("~/a", "."),
            ("/a", "."),
            ("D:a", "."),
            (r"C:\share\..\a", r"C:\share"),
            ("", "/"),
            ("a", ""),
        ] {
            assert!(!is_under(path, folder), "{path} under {folder}");
        }
    }
}
