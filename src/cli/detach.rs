//! A server in the background: starting it, and finding it again.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, bail};
use serde::Serialize;

use super::context::Context;
use crate::client::Client;
use crate::refuse;
use crate::server::home::URL_FILE;

pub const LOG_FILE: &str = "server.log";
const PID_FILE: &str = "server.pid";
const POLL: Duration = Duration::from_millis(25);

#[derive(Serialize)]
pub struct Detached {
    pub url: String,
    pub pid: u32,
}

/// Notes this process as the home's server, for as long as the file is kept. The lock ends with
/// the process, so a stale number is never believed.
pub fn claim(home: &Path) -> Option<File> {
    let mut file = OpenOptions::new().create(true).append(true).open(home.join(PID_FILE)).ok()?;
    // Whoever looks for the server holds the lock for a moment.
    (0..20).find(|_| file.try_lock().inspect_err(|_| std::thread::sleep(POLL / 5)).is_ok())?;
    file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).ok()?;
    Some(file)
}

fn running(home: &Path) -> Option<u32> {
    let file = File::open(home.join(PID_FILE)).ok()?;
    file.try_lock_shared().err()?;
    std::io::read_to_string(file).ok()?.strip_suffix('\n')?.parse().ok()
}

/// Whether the home's own login is answered.
pub async fn is_served(context: &Context) -> anyhow::Result<bool> {
    let saved = context.logins()?;
    let Some(own) = saved.registries.values().find(|login| login.local) else { return Ok(false) };
    Ok(Client::resume(&context.home, own)?.ping().await.is_ok())
}

pub fn open_log(home: &Path) -> anyhow::Result<File> {
    let (mut options, file) = (OpenOptions::new(), home.join(LOG_FILE));
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
        .create(true)
        .append(true)
        .open(&file)
        .with_context(|| format!("cannot write {}", file.display()))
}

/// Returns once it listens.
pub async fn start(home: &Path, restored: bool) -> anyhow::Result<Detached> {
    let log = open_log(home)?;
    let logged_before = usize::try_from(log.metadata()?.len())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--home").arg(home).arg("serve").args(restored.then_some("--restored"));
    command.current_dir(home).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // Out of reach of the terminal's ctrl-c.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.spawn().context("cannot start the server")?;
    while running(home) != Some(child.id()) {
        if child.try_wait()?.is_some() {
            let log = std::fs::read(home.join(LOG_FILE))?;
            let said = String::from_utf8_lossy(log.get(logged_before..).unwrap_or_default());
            bail!("the server did not start: {}", said.trim().trim_start_matches("sayso: "));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(Detached {
        url: std::fs::read_to_string(home.join(URL_FILE))?.trim().to_owned(),
        pid: child.id(),
    })
}

/// Returns once its running calls have finished and it has ended.
pub async fn stop(home: &Path) -> anyhow::Result<u32> {
    let Some(pid) = running(home) else {
        refuse!(
            NotFound,
            "no `sayso serve` is running in {}; a console's own server ends when you quit it",
            home.display()
        );
    };
    terminate(pid)?;
    while running(home) == Some(pid) {
        tokio::time::sleep(POLL).await;
    }
    Ok(pid)
}

#[cfg(unix)]
fn terminate(pid: u32) -> anyhow::Result<()> {
    use nix::sys::signal::{Signal, kill};
    Ok(kill(nix::unistd::Pid::from_raw(pid.try_into()?), Signal::SIGTERM)?)
}

#[cfg(not(unix))]
fn terminate(pid: u32) -> anyhow::Result<()> {
    bail!("this system cannot ask a process to stop; end process {pid} yourself")
}
