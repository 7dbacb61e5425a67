//! A temporary home, and the real binary run in it.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::{PATIENCE, Terminal};

pub const BINARY: &str = env!("CARGO_BIN_EXE_sayso");

pub struct Home(TempDir);

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    /// Its path has a space and an accent, as people's do.
    pub fn new() -> Self {
        Self::new_in(&std::env::temp_dir())
    }

    pub fn new_in(folder: &Path) -> Self {
        Self(tempfile::Builder::new().prefix("sayso hôme ").tempdir_in(folder).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, which commands can then name by `name` alone.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let file = self.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, contents).unwrap();
        file
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// The binary, in this home and with it as the working folder. It is killed when dropped.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(BINARY, args)
    }

    /// Any allocation past `kilobytes` in all fails, which ends the program.
    pub fn capped_command(&self, kilobytes: u64, args: &[&str]) -> Command {
        let script = format!("ulimit -d {kilobytes} && exec \"$0\" \"$@\"");
        self.command_of("sh", &[&["-c", &script, BINARY], args].concat())
    }

    fn command_of(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        for name in inherited_settings() {
            command.env_remove(name);
        }
        command.args(args).env("SAYSO_HOME", self.path()).current_dir(self.path());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn sayso(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args)).await
    }

    /// The answer of a command that must succeed, with `--json`.
    pub async fn json(&self, args: &[&str]) -> Value {
        self.sayso(&[args, &["--json"]].concat()).await.ok().json()
    }

    /// The binary on a pseudo-terminal of 120 by 40. No arguments opens the console.
    pub fn terminal(&self, args: &[&str]) -> Terminal {
        Terminal::open(Terminal::command(self, args), 120, 40)
    }
}

/// Variables with which the developer's own set-up would leak into a test.
pub fn inherited_settings() -> impl Iterator<Item = String> {
    std::env::vars()
        .map(|(name, _)| name)
        .filter(|name| name.starts_with("SAYSO_") || name == "SSH_AUTH_SOCK")
}

/// What each thread of a process is doing, as Linux tells it. It shows whether a hang is on the disk,
/// on a lock or in a loop, or whether the process has in fact ended.
fn threads_of(pid: u32) -> String {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let files = threads.flat_map(|thread| {
        ["stat", "wchan", "syscall", "stack"].map(|name| thread.path().join(name))
    });
    let told = |file: PathBuf| {
        Some(format!("{}: {}\n", file.display(), std::fs::read_to_string(&file).ok()?.trim()))
    };
    files.filter_map(told).collect()
}

impl Ran {
    /// Runs any program to its end.
    pub async fn of(command: &mut Command) -> Self {
        command.kill_on_drop(true).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().unwrap();
        let pid = child.id().unwrap();
        let mut running = pin!(child.wait_with_output());
        let Ok(output) = tokio::time::timeout(PATIENCE, &mut running).await else {
            panic!("{command:?} did not end\n{}", threads_of(pid));
        };
        let output = output.unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts the exit code, and that stderr names the cause.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> Self {
        assert!(
            self.code == code && self.stderr.contains(cause),
            "wanted {code}, {cause}: {self:#?}"
        );
        self
    }

    /// Asserts that stdout holds each of `parts`.
    #[track_caller]
    pub fn shows(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(
                self.stdout.contains(part),
                "no {part:?} in:\n{}\n{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
