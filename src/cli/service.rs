//! `sayso service`

use super::context::{Context, note};
use super::detach::LOG_FILE;
use super::exit::CommandResult;

pub fn run(context: &Context) -> CommandResult {
    let (program, home) = (std::env::current_exe()?, context.home.to_string_lossy());
    let words = [&*program.to_string_lossy(), "--home", &home, "serve"];
    // A service gets a bare PATH, on which it would not find `npx` or `uvx`.
    let path = std::env::var("PATH").unwrap_or_default();
    let (unit, steps) = match cfg!(target_os = "macos") {
        true => {
            (launchd(&words, &path, &context.home.join(LOG_FILE).to_string_lossy()), LAUNCHD_STEPS)
        }
        false => (systemd(&words, &path, &home), SYSTEMD_STEPS),
    };
    note(steps);
    context.answer_with_file(&unit)
}

const SYSTEMD_STEPS: &str = "Save this as ~/.config/systemd/user/sayso.service. Then run `sayso serve --stop` \
    and `systemctl --user enable --now sayso`.\n";
const LAUNCHD_STEPS: &str = "Save this as ~/Library/LaunchAgents/sayso.plist, and add the variables that \
    sayso.toml names. Then run `sayso serve --stop` and `launchctl load` on it.\n";

fn systemd(words: &[&str], path: &str, home: &str) -> String {
    let escaped = |text: &str| text.replace('%', "%%").replace('\n', "\\n");
    let quoted =
        |text: &str| format!("\"{}\"", escaped(&text.replace('\\', "\\\\").replace('"', "\\\"")));
    let command: Vec<_> = words.iter().map(|word| quoted(&word.replace('$', "$$"))).collect();
    format!(
        "[Unit]\nDescription=Sayso\n\n[Service]\nExecStart={}\nEnvironment={}\n\
         # The variables that sayso.toml names, as NAME=value.\nEnvironmentFile=-{}/server.env\n\
         Restart=on-failure\nKillMode=mixed\nTimeoutStopSec=75\n\n[Install]\nWantedBy=default.target\n",
        command.join(" "),
        quoted(&format!("PATH={path}")),
        escaped(home),
    )
}

fn launchd(words: &[&str], path: &str, log: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n\
         <key>Label</key><string>sayso</string>\n<key>ProgramArguments</key><array>{}</array>\n\
         <key>EnvironmentVariables</key><dict><key>PATH</key>{}</dict>\n\
         <key>StandardErrorPath</key>{}\n<key>ExitTimeOut</key><integer>75</integer>\n\
         <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>\n</dict></plist>\n",
        words.iter().map(|word| string(word)).collect::<String>(),
        string(path),
        string(log),
    )
}
