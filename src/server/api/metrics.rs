//! `/metrics`. Counters are this process's; gauges are read at each scrape.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry as Metrics;

use super::dispatch::Admitted;
use super::problem::Rejection;
use crate::api::ProviderState;
use crate::model::alert::Topic;
use crate::model::problem::ProblemCode;
use crate::server::App;
use crate::store::{Store, Stored};

type Gauges = Family<[(&'static str, String); 1], Gauge>;

pub async fn scrape(Admitted { app, .. }: Admitted) -> Result<Response, Rejection> {
    let mut all = Metrics::with_prefix("sayso");
    add_counters(&mut all, &app);
    add_providers(&mut all, &app);
    // A scrape matters most while the store is down, so it answers all the same.
    let up = add_queues(&mut all, &app.services.store).await.is_ok();
    all.register("store_up", "Whether the store could be read", ConstGauge::new(i64::from(up)));

    let mut text = String::new();
    prometheus_text::encode(&mut text, &all)
        .map_err(|_| ProblemCode::Unavailable.because("the metrics cannot be written"))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response())
}

fn add_counters(all: &mut Metrics, app: &App) {
    let broker = &app.services.broker.meters;
    let store = app.services.store.meters();
    all.register("decisions", "Answers to agents' calls", broker.decisions.clone());
    all.register("denials", "Denied calls", broker.denials.clone());
    all.register("effects", "Effects of writes, as recorded", broker.effects.clone());
    let help = "Time of one pass through the gates, up to its committed decision";
    all.register("gate_duration_seconds", help, broker.gate_seconds.clone());
    let help = "Time from a call being held to people having approved or denied it";
    all.register("time_to_decide_seconds", help, broker.decide_seconds.clone());
    let help = "Time to write and sync one batch of transactions";
    all.register("commit_duration_seconds", help, store.commit_seconds.clone());
    all.register("transactions", "Committed transactions", store.transactions.clone());
    all.register("commit_failures", "Batches that could not be written", store.failures.clone());
    let running = ConstGauge::new(app.services.recovery.running.count() as i64);
    all.register("calls_running", "Calls that this server has sent and not finished", running);
    let build = Gauges::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION").into())]).set(1);
    all.register("build_info", "The running version", build);
}

fn add_providers(all: &mut Metrics, app: &App) {
    let up = Gauges::default();
    for provider in app.services.providers.upstreams().iter().map(|upstream| upstream.summary()) {
        let answers = provider.state == ProviderState::Up;
        up.get_or_create(&[("provider", provider.id.to_string())]).set(answers.into());
    }
    all.register("provider_up", "Whether this server reaches the provider", up);
}

async fn add_queues(all: &mut Metrics, store: &Store) -> Stored<()> {
    let (mut db, now) = (store.read().await?, store.now());
    let (backlogs, failing) = (db.backlogs().await?, db.count_failing_deliveries(now).await?);
    let (depth, age) = (Gauges::default(), Gauges::default());
    for topic in Topic::ALL {
        let (label, backlog) = ([("queue", topic.to_string())], backlogs.get(topic));
        depth.get_or_create(&label).set(backlog.map_or(0, |it| it.depth));
        age.get_or_create(&label).set(backlog.map_or(0, |it| now.since(it.oldest).millis() / 1000));
    }
    all.register("queue_depth", "What waits for a person", depth);
    all.register("queue_oldest_age_seconds", "How long the oldest of it has waited", age);
    let failing = ConstGauge::new(failing as i64);
    all.register("deliveries_failing", "Pages that are not getting through", failing);
    all.register("ledger_records", "The length of the ledger", ConstGauge::new(store.head().seq));
    Ok(())
}
