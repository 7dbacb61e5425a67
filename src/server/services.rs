//! Putting a server's services together. Each is handed just what it uses.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::keeper::{KeyKeeper, key_in_force};
use crate::alerts::Deliveries;
use crate::audit::{Audit, Reports};
use crate::authority::{Authority, HeadFile, RestoreGuard};
use crate::calls::broker::Broker;
use crate::calls::decisions::Decisions;
use crate::calls::hold::WaitingRoom;
use crate::calls::incidents::Incidents;
use crate::calls::records::CallRecords;
use crate::calls::recovery::Recovery;
use crate::calls::tasks::CallTasks;
use crate::catalog::{Capabilities, Skills};
use crate::gates::authorize::Authorizer;
use crate::gates::compare::Comparer;
use crate::gates::execute::Executor;
use crate::gates::lease::Leases;
use crate::gates::lookup::ResourceReader;
use crate::gates::meters::Meters;
use crate::gates::presence::Presence;
use crate::gates::qualify::Qualifier;
use crate::gates::quotas::Quotas;
use crate::gates::verify::EffectVerifier;
use crate::gates::vouching::Vouching;
use crate::identity::People;
use crate::identity::sso::Sso;
use crate::model::ids::Environment;
use crate::model::instance::Instance;
use crate::model::keyring::Keyring;
use crate::model::limits::Limits;
use crate::model::signature::PublicKey;
use crate::model::text::Text;
use crate::model::time::Zone;
use crate::providers::Providers;
use crate::store::Store;

/// How long a stop waits for calls that have been sent.
const DRAIN: Duration = Duration::from_secs(60);

pub struct Setup {
    pub store: Store,
    /// The public half of the key in the home.
    pub key: PublicKey,
    pub home: PathBuf,
    pub head_file: HeadFile,
    pub environment: Environment,
    pub timezone: Zone,
    pub limits: Limits,
    /// Names this server in the drift that it sees.
    pub replica: Text,
    pub sso: Option<Sso>,
}

pub struct Services {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub providers: Arc<Providers>,
    pub people: Arc<People>,
    pub authority: Arc<Authority>,
    pub restore_guard: Arc<RestoreGuard>,
    pub comparer: Arc<Comparer>,
    pub capabilities: Capabilities,
    pub skills: Skills,
    pub broker: Arc<Broker>,
    pub call_tasks: CallTasks,
    pub decisions: Decisions,
    pub recovery: Recovery,
    pub records: CallRecords,
    pub incidents: Incidents,
    pub audit: Arc<Audit>,
    pub reports: Reports,
    pub keeper: KeyKeeper,
    pub deliveries: Deliveries,
    /// Cancelled when calls are to stop waiting for people.
    pub stopping: CancellationToken,
    /// Calls under way, and the work that they leave behind.
    pub tasks: TaskTracker,
}

impl Services {
    pub async fn open(setup: Setup) -> anyhow::Result<Arc<Self>> {
        let Setup { store, key, home, head_file, environment, timezone, limits, replica, sso } =
            setup;
        let identity = store.read().await?.registry_identity().await?;
        let identity = identity.context("the database holds no registry; run `sayso init`")?;
        let private = key_in_force(&home, &identity);
        // A replica with a replaced key starts, and is not ready until it is given the new one.
        ensure!(
            private.is_some() || identity.has_had(&key),
            "this home's key is {}, but the database belongs to the key {}",
            key.fingerprint(),
            identity.key.fingerprint()
        );
        let instance = Instance {
            registry: identity.registry,
            key: Keyring::new(identity.key, private, identity.successions),
            salt: identity.salt,
            environment,
            timezone,
            limits,
            replica,
        };
        let services = Self::assemble(Arc::new(store), Arc::new(instance), home, head_file, sso);
        services.authority.snapshot().await?;
        Ok(Arc::new(services))
    }

    fn assemble(
        store: Arc<Store>,
        instance: Arc<Instance>,
        home: PathBuf,
        head_file: HeadFile,
        sso: Option<Sso>,
    ) -> Self {
        let stopping = CancellationToken::new();
        let tasks = TaskTracker::new();
        let (on_start, started) = mpsc::unbounded_channel();
        let providers = Arc::new(Providers::new(store.clone(), instance.clone(), on_start));
        let people = Arc::new(People::new(store.clone(), instance.clone(), sso));
        let authority = Arc::new(Authority::new(
            store.clone(),
            instance.clone(),
            people.clone(),
            providers.clone(),
        ));
        let restore_guard = Arc::new(RestoreGuard {
            store: store.clone(),
            instance: instance.clone(),
            head_file: Arc::new(head_file),
        });

        let quotas = Arc::new(Quotas::new(&instance.limits));
        let meters = Arc::new(Meters::default());
        let leases = Arc::new(Leases::new(store.clone(), tasks.clone()));
        let running = Presence::default();
        let comparer = Arc::new(Comparer {
            store: store.clone(),
            instance: instance.clone(),
            authority: authority.clone(),
            providers: providers.clone(),
        });
        comparer.watch(started);
        let reader = Arc::new(ResourceReader {
            store: store.clone(),
            authority: authority.clone(),
            providers: providers.clone(),
            comparer: comparer.clone(),
        });
        let verifier = Arc::new(EffectVerifier {
            store: store.clone(),
            instance: instance.clone(),
            authority: authority.clone(),
            reader: reader.clone(),
            quotas: quotas.clone(),
            meters: meters.clone(),
        });
        let vouching = Arc::new(Vouching { store: store.clone(), instance: instance.clone() });
        let authorizer = Arc::new(Authorizer {
            store: store.clone(),
            instance: instance.clone(),
            authority: authority.clone(),
            providers: providers.clone(),
            restore_guard: restore_guard.clone(),
            comparer: comparer.clone(),
            reader,
            vouching: vouching.clone(),
            verifier: verifier.clone(),
            leases: leases.clone(),
            quotas: quotas.clone(),
            running: running.clone(),
        });
        let qualifier = Qualifier {
            store: store.clone(),
            authority: authority.clone(),
            providers: providers.clone(),
            authorizer: authorizer.clone(),
        };
        let executor = Executor {
            vouching,
            store: store.clone(),
            comparer: comparer.clone(),
            restore_guard: restore_guard.clone(),
            quotas: quotas.clone(),
        };
        let broker = Arc::new(Broker {
            store: store.clone(),
            authorizer,
            executor,
            verifier: verifier.clone(),
            waiting_room: WaitingRoom::new(store.clone(), stopping.clone()),
            meters,
            unattended: Presence::default(),
            tasks: tasks.clone(),
        });

        Self {
            capabilities: Capabilities {
                store: store.clone(),
                instance: instance.clone(),
                authority: authority.clone(),
                providers: providers.clone(),
                comparer: comparer.clone(),
                qualifier,
            },
            skills: Skills { store: store.clone(), authority: authority.clone() },
            call_tasks: CallTasks {
                store: store.clone(),
                instance: instance.clone(),
                authority: authority.clone(),
                broker: broker.clone(),
                stopping: stopping.clone(),
            },
            decisions: Decisions {
                store: store.clone(),
                authority: authority.clone(),
                broker: broker.clone(),
            },
            recovery: Recovery { store: store.clone(), verifier, leases, quotas, running },
            records: CallRecords { store: store.clone(), authority: authority.clone() },
            incidents: Incidents { store: store.clone() },
            audit: Arc::new(Audit { store: store.clone(), instance: instance.clone() }),
            reports: Reports { store: store.clone(), turn: Default::default() },
            keeper: KeyKeeper::new(store.clone(), instance.clone(), home),
            deliveries: Deliveries { store: store.clone() },
            store,
            instance,
            providers,
            people,
            authority,
            restore_guard,
            comparer,
            broker,
            stopping,
            tasks,
        }
    }

    /// Answers the agents that wait for a person, and lets calls that have been sent finish.
    pub async fn drain(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let _ = timeout(DRAIN, self.tasks.wait()).await;
    }

    /// Stops the providers, then closes the store.
    pub async fn close(&self) {
        self.providers.stop().await;
        if let Err(problem) = self.audit.store_checkpoint().await {
            tracing::warn!(%problem, "the ledger's final checkpoint could not be written");
        }
        if let Err(problem) = self.restore_guard.check_for_restore().await {
            tracing::debug!(%problem, "the ledger's last head could not be saved");
        }
        self.store.close().await;
    }
}
