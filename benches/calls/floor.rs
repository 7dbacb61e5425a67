//! The least that a proxy can do and still keep Sayso's record. It runs as a process of its own.
//!
//! It parses and writes the JSON on both legs, hashes it, and commits two SQLite rows a call with a
//! sync for each group. Like Sayso, it waits for the first row before it calls the tool.

use std::future::poll_fn;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, mpsc};

use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use sayso::model::digest::Digest;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, oneshot};
use url::Url;

/// A row, and whoever waits for its commit.
type Record = (Digest, String, Option<oneshot::Sender<()>>);

/// Keeps its database in the working directory.
pub async fn serve(tool: Url, port: u16) {
    let (records, queued) = mpsc::channel();
    std::thread::spawn(move || commit_in_groups(Path::new("floor.db"), &queued));
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let upstream = TcpStream::connect(tool.authority()).await.unwrap();
        client.set_nodelay(true).unwrap();
        upstream.set_nodelay(true).unwrap();
        let (sender, connection) = handshake(TokioIo::new(upstream)).await.unwrap();
        tokio::spawn(connection);
        let (sender, records) = (Arc::new(Mutex::new(sender)), records.clone());
        let service = service_fn(move |request| relay(request, sender.clone(), records.clone()));
        tokio::spawn(Builder::new().serve_connection(TokioIo::new(client), service));
    }
}

async fn relay(
    request: Request<Incoming>,
    tool: Arc<Mutex<SendRequest<String>>>,
    records: mpsc::Sender<Record>,
) -> hyper::Result<Response<String>> {
    let record = |text: &str, waiter| {
        records.send((Digest::of_bytes(text.as_bytes()), text.to_owned(), waiter)).unwrap();
    };
    let call = rewritten(request.into_body()).await?;
    let (waiter, committed) = oneshot::channel();
    record(&call, Some(waiter));
    committed.await.unwrap();

    let call = Request::post("/mcp").header(HOST, "tool").header(CONTENT_TYPE, JSON).body(call);
    let mut tool = tool.lock().await;
    tool.ready().await?;
    let (head, body) = tool.send_request(call.unwrap()).await?.into_parts();
    let answer = rewritten(body).await?;
    record(&answer, None);
    Ok(Response::builder().status(head.status).header(CONTENT_TYPE, JSON).body(answer).unwrap())
}

const JSON: &str = "application/json";

/// A body, parsed and written again. An empty one stays empty.
async fn rewritten(mut body: Incoming) -> hyper::Result<String> {
    let mut bytes = vec![];
    while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    let parsed = serde_json::from_slice::<Value>(&bytes);
    Ok(parsed.map(|value| serde_json::to_string(&value).unwrap()).unwrap_or_default())
}

fn commit_in_groups(file: &Path, queued: &mpsc::Receiver<Record>) {
    let mut database = rusqlite::Connection::open(file).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
        CREATE TABLE records (seq INTEGER PRIMARY KEY, digest TEXT, body TEXT)";
    database.execute_batch(setup).unwrap();
    let mut group = vec![];
    for record in queued {
        group.push(record);
        group.extend(queued.try_iter());
        // An answer's row shares the commit of the next call.
        if group.iter().all(|(.., waiter)| waiter.is_none()) {
            continue;
        }
        let tx = database.transaction().unwrap();
        for (digest, body, _) in &group {
            let mut insert = tx.prepare_cached("INSERT INTO records VALUES (NULL, ?, ?)").unwrap();
            insert.execute((digest.to_string(), body)).unwrap();
        }
        tx.commit().unwrap();
        for waiter in group.drain(..).filter_map(|(.., waiter)| waiter) {
            let _ = waiter.send(());
        }
    }
}
