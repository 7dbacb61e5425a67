//! `sayso completions` and `sayso man`: help for a shell and for `man`, made from the commands.

use std::path::PathBuf;

use anyhow::Context as _;
use clap::CommandFactory;
use serde_json::json;

use super::Cli;
use super::context::Context;
use super::exit::CommandResult;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to print the script for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, context: &Context) -> CommandResult {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sayso", &mut script);
        context.answer_with_file(&String::from_utf8(script)?)
    }
}

#[derive(clap::Args)]
pub struct Man {
    /// Write a page for every command into this folder, instead of printing sayso(1)
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Man {
    pub fn run(self, context: &Context) -> CommandResult {
        let Some(folder) = self.out else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            return context.answer_with_file(&String::from_utf8(page)?);
        };
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write into {}", folder.display()))?;
        let folder = folder.display().to_string();
        context.answer(&json!({"folder": folder}), format!("The pages are in {folder}."))
    }
}
