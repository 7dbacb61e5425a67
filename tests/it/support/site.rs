//! A whole installation: a server's home, its first user, and the server.

use std::fs::File;
use std::sync::Arc;

use sayso::api::{CallDetail, CapabilityDetail, NewDelegation, NewUser};
use sayso::model::call::{CallState, CallView as Call};
use sayso::model::ids::CallId;
use sayso::model::listing::Listing;
use sayso::model::source::Source;
use sayso::server;
use sayso::server::Running;
use serde_json::{Value, json};
use tokio::process::Child;
use url::Url;

use super::{Agent, Database, Home, ManualClock, PATIENCE, Person, eventually, until};

pub struct Site {
    server: Option<Server>,
    /// `ana`, who has every role and is in `owners`. Her home is the server's.
    pub admin: Person,
    /// Moves the time of a server made by [`Site::start`].
    pub clock: Arc<ManualClock>,
    pub database: Database,
    own_process: bool,
    /// In kilobytes, for the next server that is a process.
    pub memory_cap: Option<u64>,
}

enum Server {
    Inside(Running),
    Process(Child),
}

impl Site {
    /// A server inside the test's process, on [`Self::clock`], with each provider tried once.
    ///
    /// `config` is its `sayso.toml`. Unless that says otherwise, it listens on any free port, and
    /// `hold_for` is zero, so that a held call is answered at once.
    pub async fn start(config: &str) -> Self {
        let mut site = Self::init(config).await;
        site.serve().await;
        site
    }

    /// Like [`Self::start`], but the server is a real `sayso serve`, on the system's clock.
    pub async fn spawn(config: &str) -> Self {
        let mut site = Self { own_process: true, ..Self::init(config).await };
        site.serve().await;
        site
    }

    /// A home after `sayso init`, with no server yet.
    pub async fn init(config: &str) -> Self {
        let home = Home::new();
        let database = Database::fresh(home.path()).await;
        Self::init_in(home, database, config).await
    }

    /// Like [`Self::spawn`], on a PostgreSQL database whatever this run tests.
    #[allow(dead_code, reason = "the benchmarks use it")]
    pub async fn spawn_on(database: Database, config: &str) -> Self {
        let site = Self::init_in(Home::new(), database, config).await;
        let mut site = Self { own_process: true, ..site };
        site.serve().await;
        site
    }

    pub async fn init_in(home: Home, database: Database, config: &str) -> Self {
        home.write("sayso.toml", with_defaults(config, &database));
        home.sayso(&["init", "--user", "ana"]).await.ok();
        let admin = Person::new(home);
        Self {
            server: None,
            admin,
            clock: Arc::default(),
            database,
            own_process: false,
            memory_cap: None,
        }
    }

    /// Another home on the same database, whose server will be a process on a port of its own.
    pub fn replica(&self) -> Self {
        let home = Home::new();
        for file in ["server.key", "logins.toml", "user.key", "sayso.toml"] {
            std::fs::copy(self.admin.path().join(file), home.path().join(file)).unwrap();
        }
        let config = home.read("sayso.toml");
        let rest = config.lines().filter(|line| !line.starts_with("listen ")).collect::<Vec<_>>();
        home.write("sayso.toml", format!("listen = \"{ANY_PORT}\"\n{}\n", rest.join("\n")));
        Self::in_home(home, self.database.clone())
    }

    /// A home that is there already, whose server will be a process.
    pub fn in_home(home: Home, database: Database) -> Self {
        let admin = Person::new(home);
        Self {
            server: None,
            admin,
            clock: Arc::default(),
            database,
            own_process: true,
            memory_cap: None,
        }
    }

    /// Makes the next server run inside the test's process, on [`Self::clock`].
    pub fn on_its_own_clock(self) -> Self {
        Self { own_process: false, ..self }
    }

    /// Replaces `sayso.toml`. It takes effect at a restart, or at `refresh_providers`.
    pub fn configure(&self, config: &str) {
        self.admin.write("sayso.toml", with_defaults(config, &self.database));
    }

    /// Starts a server that is stopped or killed, on the port that it had, and waits until ready.
    pub async fn serve(&mut self) {
        if let Some(port) = self.url().port().filter(|port| *port != 0) {
            let config = self.admin.read("sayso.toml");
            self.admin.write("sayso.toml", config.replace(ANY_PORT, &format!("127.0.0.1:{port}")));
        }
        // Until the server writes it anew, it may name a port that another has taken since.
        let _ = std::fs::remove_file(self.admin.path().join("server.url"));
        self.server = Some(if self.own_process {
            let log = self.admin.path().join("serve.log");
            let log = File::options().create(true).append(true).open(log).unwrap();
            let mut serve = match self.memory_cap {
                Some(cap) => self.admin.capped_command(cap, &["serve"]),
                None => self.admin.command(&["serve"]),
            };
            Server::Process(serve.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
        } else {
            Server::Inside(server::start(self.admin.path(), self.clock.clone()).await.unwrap())
        });
        until("the server to be ready", async || {
            if let Some(Server::Process(child)) = &mut self.server {
                assert!(child.try_wait().unwrap().is_none(), "the server ended: {}", self.log());
            }
            self.admin.path().join("server.url").exists()
                && self.get("readyz").await.is_ok_and(|response| response.status().is_success())
        })
        .await;
    }

    /// Stops the server as an operator would.
    pub async fn stop(&mut self) {
        match self.server.take().expect("no server is running") {
            Server::Inside(running) => running.stop().await,
            Server::Process(mut child) => {
                let pid = nix::unistd::Pid::from_raw(child.id().unwrap().try_into().unwrap());
                nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
                let status = tokio::time::timeout(PATIENCE, child.wait()).await.unwrap().unwrap();
                assert!(status.success(), "{status}: {}", self.log());
            }
        }
    }

    /// `kill -9`, for a server made by [`Self::spawn`].
    pub async fn kill(&mut self) {
        let Some(Server::Process(mut child)) = self.server.take() else {
            panic!("only a running process can be killed");
        };
        child.kill().await.unwrap();
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.serve().await;
    }

    /// The id of the process made by [`Self::spawn`].
    pub fn pid(&self) -> u32 {
        let Some(Server::Process(child)) = &self.server else { panic!("no process is running") };
        child.id().unwrap()
    }

    /// What the process made by [`Self::spawn`] has printed.
    pub fn log(&self) -> String {
        self.admin.read("serve.log")
    }

    pub fn url(&self) -> Url {
        self.admin.client.url()
    }

    /// A GET with no token.
    pub async fn get(&self, path: &str) -> reqwest::Result<reqwest::Response> {
        let url = self.url().join(path).unwrap();
        self.admin.client.http().get(url).timeout(PATIENCE).send().await
    }

    /// Invites somebody, and logs them in from a home of their own.
    pub async fn person(&self, name: &str, roles: &[&str], groups: &[&str]) -> Person {
        let new = json!({"name": name, "roles": roles, "groups": groups});
        let new: NewUser = serde_json::from_value(new).unwrap();
        let invite = self.admin.client.add_user(&new).await.unwrap().invite;
        let home = Home::new();
        home.sayso(&["login", self.url().as_str(), "--invite", invite.expose()]).await.ok();
        Person::new(home)
    }

    /// Proposes and admits a contract.
    pub async fn admit(&self, contract: &str) -> CapabilityDetail {
        let client = &self.admin.client;
        let proposed = client.propose(&Source::new("contract.toml", contract)).await.unwrap();
        client.admit(&proposed.capability.id, proposed.capability.digest, false).await.unwrap()
    }

    pub async fn apply_policy(&self, policy: &str) {
        self.admin.client.apply_policy(&Source::new("policy.cedar", policy)).await.unwrap();
    }

    /// An agent with a delegation from `ana`. `terms` are fields of [`NewDelegation`], such as
    /// `{"tenant": "acme", "limit": "100 USD"}`; unless given, it is `helper`, for eight hours.
    pub async fn agent(&self, terms: Value) -> Agent {
        let mut new = json!({"agent": "helper", "expires": "8h"});
        new.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
        let new: NewDelegation = serde_json::from_value(new).unwrap();
        let draft = self.admin.client.draft_delegation(&new).await.unwrap();
        let issued = self.admin.client.issue_delegation(&draft).await.unwrap();
        Agent::new(&self.url(), issued.token.unwrap().expose(), issued.delegation.id)
    }

    pub async fn call(&self, id: &CallId) -> CallDetail {
        self.admin.client.call(id).await.unwrap()
    }

    pub async fn call_becomes(&self, id: &CallId, state: CallState) -> CallDetail {
        let probe = async || Some(self.call(id).await).filter(|it| it.call.state == state);
        eventually(&format!("{id} to be {state}"), probe).await
    }

    /// Waits until a call is held, for tests whose agent stays on the line.
    pub async fn held_call(&self) -> Call {
        eventually("a held call", async || {
            let page = self.admin.client.approvals(&Listing::default()).await.unwrap();
            page.items.into_iter().find(|call| call.state == CallState::Held)
        })
        .await
    }
}

const ANY_PORT: &str = "127.0.0.1:0";

fn with_defaults(config: &str, database: &Database) -> String {
    let is_set = |key: &str| config.lines().any(|line| line.trim_start().starts_with(key));
    let defaults = [
        ("listen ", format!("listen = \"{ANY_PORT}\"\n")),
        ("hold_for ", "hold_for = \"0s\"\n".to_owned()),
        ("database ", database.setting()),
    ];
    let unset = defaults.into_iter().filter(|(key, _)| !is_set(key));
    unset.map(|(_, line)| line).collect::<String>() + config
}
