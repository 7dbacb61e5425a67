//! Finds the commit for `sayso --version`, and tells the source whether it is being optimized.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let commit = packaged().or_else(checked_out);
    let commit = commit.as_deref().and_then(|commit| commit.get(..12)).unwrap_or("unknown commit");
    println!("cargo::rustc-env=SAYSO_BUILT_FROM={commit}");
    // Unoptimized stack frames are many times larger, which `src/policy` makes room for.
    println!("cargo::rustc-check-cfg=cfg(unoptimized)");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=unoptimized");
    }
}

/// `cargo package` leaves the commit in this file, as `"sha1": "…"`.
fn packaged() -> Option<String> {
    let note = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    Some(note.split_once("\"sha1\"")?.1.split('"').nth(1)?.to_owned())
}

fn checked_out() -> Option<String> {
    // Naming `.git` keeps git from answering for some repository further up.
    let git = |what: &[&str]| {
        let output = Command::new("git").args(["--git-dir=.git", "rev-parse"]).args(what).output();
        let output = output.ok().filter(|output| output.status.success())?;
        Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
    };
    let moves = git(&["--git-path", "logs/HEAD"])?;
    if std::path::Path::new(&moves).exists() {
        println!("cargo::rerun-if-changed={moves}");
    }
    git(&["HEAD"])
}
