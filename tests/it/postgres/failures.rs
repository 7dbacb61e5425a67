//! A replica that dies or freezes, and a database that does.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use sayso::model::call::CallState;
use sayso::model::incident::IncidentKind;
use sayso::model::listing::Listing;
use sayso::model::time::SystemClock;
use sayso::store::Store;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{Pair, at_each};
use crate::operations::{ALLOW_ALL, at, metric, stall_writes};
use crate::support::{Database, Home, Ran, Reply, contract, eventually, text_result, until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_whose_replica_is_killed_is_unknown_and_never_sent_again() {
    let mut pair = Pair::start("").await;
    pair.sites[0].apply_policy(ALLOW_ALL).await;
    let _gate = stall_writes(&pair.mock);
    let lost = pair.agents[0].call_in_background("write", at("a"));
    eventually("the write to be sent", async || pair.mock.calls("write").pop()).await;
    lost.abort();
    pair.sites[0].kill().await;

    pair.agents[1].call("read", at("a")).await.is("allowed");
    let id = pair.agents[1].call("write", at("a")).await.is("unknown").id();
    pair.sites[1].call_becomes(&id, CallState::Unknown).await;
    let incidents = pair.sites[1].admin.client.incidents(&Listing::default()).await.unwrap().items;
    let incidents: Vec<_> = incidents.into_iter().map(|it| (it.kind, it.call)).collect();
    assert_eq!(incidents, [(IncidentKind::UnknownOutcome, Some(id.clone()))]);

    pair.sites[0].serve().await;
    assert_eq!(pair.agents[0].call("write", at("a")).await.is("unknown").id(), id);
    assert_eq!((pair.mock.calls("write"), pair.authorized().await), (vec![at("a")], 2));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_writer_that_freezes_loses_its_lock_and_its_writes() {
    let Pair { mock, sites, agents } = Pair::start("").await;
    let frozen = Store::open(&sites[0].database.location(), std::sync::Arc::new(SystemClock)).await;
    let frozen = frozen.unwrap();
    let mut tx = frozen.begin().await.unwrap();
    tx.raise_epoch();
    agents[1].call("read", at("a")).await.denied("store-unavailable");
    until("a read", async || agents[1].call("read", at("b")).await.status() == "allowed").await;
    assert!(tx.commit().await.is_err());
    assert_eq!(mock.calls("read"), [at("b")]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_long_queue_for_connections_is_no_outage() {
    let location = Database::fresh(Home::new().path()).await.location();
    let store = Store::open(&location, std::sync::Arc::new(SystemClock)).await.unwrap();
    // The last of them gets its turn after some five seconds.
    let readers = (0..50).map(async |_| {
        let db = store.read().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        db.map(drop)
    });
    join_all(readers).await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
#[ignore = "needs PostgreSQL to itself, since it stops the server"]
async fn postgres_crashing_under_load_denies_meanwhile_and_loses_nothing() {
    let control = async |args: &[&str]| {
        let program = std::env::var("SAYSO_TEST_PG_CTL").expect("run .ci/suites/postgres.sh");
        Ran::of(Command::new(program).args(args)).await.ok();
    };
    let mut pair = Pair::start("").await;
    // A write whose outcome is lost holds up its resource. Without ids, that is the whole tool.
    let by_path = format!("{}[resource]\nid = 'arguments.path'", contract("write", "write"));
    pair.sites[0].admit(&by_path).await;
    pair.sites[0].apply_policy(ALLOW_ALL).await;
    pair.agents = at_each(&pair.sites, &pair.sites[0].agent(json!({})).await);
    let outage = CancellationToken::new();
    let began = outage.clone();
    pair.mock.on("write", move |arguments| {
        let began = began.clone();
        async move {
            if arguments == at("caught") {
                began.cancelled().await;
            }
            text_result("written")
        }
    });
    let (answers, done) =
        (Mutex::new(Vec::<(usize, Value, Reply)>::new()), CancellationToken::new());
    let load = join_all((0..6).map(async |client| {
        for n in (0..20_000).take_while(|_| !done.is_cancelled()) {
            let arguments = at(format!("{client} {n}"));
            let reply = pair.agents[client % 2].call("write", arguments.clone()).await;
            answers.lock().unwrap().push((client % 2, arguments, reply));
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }));
    let both_answer = async |status: &str, times: usize| {
        let from = answers.lock().unwrap().len();
        let seen = |replica: usize| {
            let answers = answers.lock().unwrap();
            answers[from..].iter().filter(|it| it.0 == replica && it.2.status() == status).count()
        };
        until(status, async || seen(0) >= times && seen(1) >= times).await;
    };
    let crash = async {
        let _done = done.drop_guard_ref();
        both_answer("allowed", 20).await;
        let caught = pair.agents[0].call_in_background("write", at("caught"));
        until("the write to be sent", async || pair.mock.calls("write").contains(&at("caught")))
            .await;
        control(&["stop", "--mode", "immediate"]).await;
        outage.cancel();
        let caught = caught.await.unwrap().is("unknown").id();
        both_answer("denied", 2).await;
        assert_eq!(pair.sites[0].get("readyz").await.unwrap().status(), 503);
        assert_eq!(metric(&pair.sites[1], "sayso_store_up").await, 0.0);
        control(&["start"]).await;
        pair.sites[1].call_becomes(&caught, CallState::Unknown).await;
        assert_eq!(pair.agents[1].call("write", at("caught")).await.is("unknown").id(), caught);
        both_answer("allowed", 20).await;
    };
    tokio::join!(load, crash);

    let sent = pair.mock.calls("write");
    assert_eq!(sent.iter().map(Value::to_string).collect::<BTreeSet<_>>().len(), sent.len());
    let database = &pair.sites[0].database;
    let stored = "SELECT payloads.body FROM payloads JOIN calls ON id = call_id \
        WHERE part = 'arguments' AND dispatched_at IS NOT NULL";
    let stored = database.query(stored).await.join("\n");
    assert!(sent.iter().all(|arguments| stored.contains(&arguments.to_string())));
    let succeeded = database.query("SELECT id FROM calls WHERE state = 'succeeded'").await;
    for (_, arguments, reply) in answers.into_inner().unwrap() {
        match reply.status() {
            "allowed" => assert!(succeeded.contains(&reply.id().to_string())),
            "unknown" => {}
            _ => assert!(
                !sent.contains(&arguments),
                "{:#}",
                reply.denied("store-unavailable").message
            ),
        }
    }
    assert!(pair.authorized().await >= sent.len());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_answer_to_a_replica_that_was_frozen_opens_an_incident() {
    use nix::sys::signal::{Signal, kill};
    let Pair { mock, sites, agents } = Pair::start("").await;
    sites[0].apply_policy(ALLOW_ALL).await;
    let gate = stall_writes(&mock);
    let _late = agents[0].call_in_background("write", at("a"));
    eventually("the write to be sent", async || mock.calls("write").pop()).await;
    let frozen = nix::unistd::Pid::from_raw(sites[0].pid().try_into().unwrap());
    kill(frozen, Signal::SIGSTOP).unwrap();

    let id = agents[1].call("write", at("a")).await.is("unknown").id();
    let settle = ["calls", "settle", id.as_str(), "--not-happened", "--reason", "Nothing there."];
    sites[1].admin.sayso(&settle).await.ok();
    gate.add_permits(1);
    kill(frozen, Signal::SIGCONT).unwrap();
    until("an incident", async || {
        sites[1].call(&id).await.incidents.iter().any(|it| it.kind == IncidentKind::LateSend)
    })
    .await;
    sites[1].admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_restore_is_handled_once_however_many_replicas_start() {
    let Pair { mock, mut sites, agents } = Pair::start("").await;
    sites[0].apply_policy(ALLOW_ALL).await;
    let (Database::Postgres(mut url), copy) = (sites[0].database.clone(), "_copy") else {
        panic!()
    };
    let name = url.path().trim_start_matches('/').to_owned();
    url.set_path("postgres");
    let server = Database::Postgres(url);
    join_all(sites.iter_mut().map(|site| site.stop())).await;
    server.query(&format!("CREATE DATABASE {name}{copy} TEMPLATE {name}")).await;
    for (site, agent) in sites.iter_mut().zip(&agents) {
        site.serve().await;
        agent.call("write", at(site.pid())).await.is("allowed");
        site.stop().await;
    }
    server.query(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
    server.query(&format!("ALTER DATABASE {name}{copy} RENAME TO {name}")).await;

    sites[0].serve().await;
    agents[0].call("write", at("a")).await.denied("stopped");
    let client = &sites[0].admin.client;
    let stop = client.stops(&Listing::default()).await.unwrap().items.remove(0);
    client.lift_stop(&stop.id, "Compared.").await.unwrap();
    sites[1].serve().await;
    agents[1].call("write", at("a")).await.is("allowed");
    assert_eq!(mock.calls("write").len(), 3);
}

/// `127.1` is loopback to the resolver, and any other host to Sayso.
#[tokio::test]
async fn a_database_on_another_host_is_verified_unless_its_url_says_otherwise() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    for (host, query, speaks_plainly) in
        [("127.1", "", false), ("127.1", "?sslmode=prefer", true), ("127.0.0.1", "", true)]
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url =
            format!("postgres://ana@{host}:{}/db{query}", listener.local_addr().unwrap().port());
        let location = Database::Postgres(url.parse().unwrap()).location();
        let without_tls = async {
            let mut client = listener.accept().await.unwrap().0;
            client.read_exact(&mut [0; 8]).await.unwrap();
            client.write_all(b"N").await.unwrap();
            client.read(&mut [0; 1]).await.is_ok_and(|count| count > 0)
        };
        let open = async {
            drop(Store::open(&location, std::sync::Arc::new(SystemClock)).await);
            std::future::pending().await
        };
        let went_on = tokio::select! { went_on = without_tls => went_on, never = open => never };
        assert_eq!(went_on, speaks_plainly, "{url}");
    }
}
