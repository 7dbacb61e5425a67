//! nginx, mcp-proxy and the floor in front of the echo tool. None authorizes anything.

use std::net::TcpListener;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use url::Url;

use super::load::Target;
use crate::support::{Home, outside, until};

pub struct Peer {
    pub target: Target,
    process: Child,
    _folder: Home,
}

impl Peer {
    /// A worker a core, no access log, and connections to the tool kept alive.
    pub async fn nginx(tool: &Url) -> Self {
        let (folder, port, tool) = (Home::new(), free_port(), tool.authority());
        let config = format!(
            "daemon off; user nobody nogroup; worker_processes auto; pid nginx.pid; events {{}}
            http {{
                access_log off; keepalive_requests 1000000;
                upstream tool {{ server {tool}; keepalive 64; keepalive_requests 1000000; }}
                server {{
                    listen 127.0.0.1:{port};
                    location / {{
                        proxy_pass http://tool; proxy_http_version 1.1;
                        proxy_set_header Connection \"\";
                    }}
                }}
            }}"
        );
        folder.write("var/tmp/nginx/.keep", "");
        let mut command = Command::new(outside("bench-nginx/bin/nginx"));
        command.args(["-e", "stderr", "-p"]).arg(folder.path());
        command.arg("-c").arg(folder.write("nginx.conf", config));
        Self::start("nginx", command, port, folder).await
    }

    /// It takes its tool on stdio alone.
    pub async fn mcp_proxy() -> Self {
        let port = free_port();
        let mut command = Command::new(outside("bench-node/node_modules/.bin/mcp-proxy"));
        command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--server", "stream"]);
        command.arg("--").arg(std::env::current_exe().unwrap()).args(["--echo", "stdio"]);
        Self::start("mcp-proxy", command, port, Home::new()).await
    }

    pub async fn floor(tool: &Url) -> Self {
        let (folder, port) = (Home::new(), free_port());
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--floor", tool.as_str(), "--port", &port.to_string()]);
        command.current_dir(folder.path());
        Self::start("floor", command, port, folder).await
    }

    async fn start(name: &'static str, mut command: Command, port: u16, folder: Home) -> Self {
        let process = command.process_group(0).stdout(Stdio::null()).spawn().unwrap();
        let url = format!("http://127.0.0.1:{port}/mcp").parse().unwrap();
        let target = Target { processes: Vec::from_iter(process.id()), ..Target::plain(name, url) };
        let peer = Self { target, process, _folder: folder };
        until(name, async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        peer
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(id) = self.process.id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
