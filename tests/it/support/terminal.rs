//! The real binary on a pseudo-terminal.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::home::inherited_settings;
use super::{BINARY, Home, eventually};

pub mod keys {
    pub const ENTER: &str = "\r";
    pub const ESC: &str = "\x1b";
    pub const TAB: &str = "\t";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const CTRL_C: &str = "\x03";
    pub const CTRL_D: &str = "\x04";
    pub const CTRL_S: &str = "\x13";
}

/// Queries that a program may wait on, with the answers of a plain terminal, black on white.
const QUERIES: [(&[u8], &[u8]); 4] = [
    (b"\x1b]10;?", b"\x1b]10;rgb:0000/0000/0000\x07"),
    (b"\x1b]11;?", b"\x1b]11;rgb:ffff/ffff/ffff\x07"),
    (b"\x1b[c", b"\x1b[?62c"),
    (b"\x1b[6n", b"\x1b[1;1R"),
];

/// The program is killed when this is dropped. A test that fails prints the last screen.
pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    input: Arc<Mutex<Box<dyn Write + Send>>>,
    output: Arc<Mutex<Output>>,
}

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
}

impl Terminal {
    /// What [`Home::terminal`] runs, for a test that needs another size or environment.
    pub fn command(home: &Home, args: &[&str]) -> CommandBuilder {
        let mut command = CommandBuilder::new(BINARY);
        inherited_settings().for_each(|name| command.env_remove(name));
        command.args(args);
        command.cwd(home.path());
        command.env("SAYSO_HOME", home.path());
        command.env("TERM", "xterm-256color");
        command
    }

    pub fn open(command: CommandBuilder, cols: u16, rows: u16) -> Self {
        let pty =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let child = pty.slave.spawn_command(command).unwrap();
        let mut reader = pty.master.try_clone_reader().unwrap();
        let input = Arc::new(Mutex::new(pty.master.take_writer().unwrap()));
        let parser = vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0);
        let output = Arc::new(Mutex::new(Output { parser, bytes: Vec::new() }));
        let (answers, shown) = (input.clone(), output.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let chunk = &buffer[..count];
                let mut shown = shown.lock().unwrap();
                shown.parser.process(chunk);
                shown.bytes.extend(chunk);
                for (query, answer) in QUERIES {
                    if chunk.windows(query.len()).any(|window| window == query) {
                        let _ = answers.lock().unwrap().write_all(answer);
                    }
                }
            }
        });
        Self { child, master: pty.master, input, output }
    }

    pub fn press(&self, keys: &str) {
        self.input.lock().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text` to be on the screen, and gives the screen.
    pub async fn shows(&self, text: &str) -> String {
        eventually(text, async || Some(self.screen()).filter(|screen| screen.contains(text))).await
    }

    /// Presses keys, then waits for what they should bring up.
    pub async fn press_for(&self, keys: &str, text: &str) -> String {
        self.press(keys);
        self.shows(text).await
    }

    pub fn screen(&self) -> String {
        self.inspect(vt100::Screen::contents)
    }

    /// For colours, modes and the cursor.
    pub fn inspect<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(self.output.lock().unwrap().parser.screen())
    }

    /// Every byte that the program has written.
    pub fn bytes(&self) -> Vec<u8> {
        self.output.lock().unwrap().bytes.clone()
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        let (height, width) = (rows.try_into().unwrap(), cols.try_into().unwrap());
        self.output.lock().unwrap().parser.set_size(height, width);
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    /// Whether what is typed would be shown.
    pub fn echoes(&self) -> bool {
        // The flag's type is of another version of nix, but its value is the same on every Unix.
        const ECHO: u8 = 0o10;
        self.master.get_termios().unwrap().local_flags.bits().to_le_bytes()[0] & ECHO != 0
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub async fn exit_code(&mut self) -> u32 {
        eventually("the program to end", async || self.child.try_wait().unwrap()).await.exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen was:\n{}", self.screen());
        }
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
