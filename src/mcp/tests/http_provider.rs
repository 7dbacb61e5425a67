use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use super::*;
use crate::mcp::progress::ProgressSender;
use crate::mcp::provider::CallError;
use crate::model::secret::Secret;

fn provider(url: String) -> Arc<Provider> {
    let headers = vec![("Authorization".to_owned(), Secret::new("Bearer ann".into()))];
    start(Transport::Http { url: Secret::new(url), headers, client: client(), bearer: None })
}

/// A legacy server with one live session, which answers tool calls with `on_call`.
fn legacy_server(
    session: Arc<AtomicUsize>,
    on_call: impl Fn(&Value) -> Response + Clone + Send + Sync + 'static,
) -> Server {
    let handle = move |headers: HeaderMap, Json(message): Json<Value>| async move {
        let answer =
            |result| Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
        let live = session.load(Ordering::SeqCst).to_string();
        match (message["method"].as_str().unwrap_or_default(), headers.get("mcp-session-id")) {
            ("initialize", _) => {
                let result = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "old"}});
                ([("mcp-session-id", live)], answer(result)).into_response()
            }
            (_, None) => StatusCode::BAD_REQUEST.into_response(),
            (_, Some(given)) if *given != live => StatusCode::NOT_FOUND.into_response(),
            ("tools/list", _) => answer(json!({"tools": []})).into_response(),
            ("tools/call", _) => on_call(&message),
            _ => StatusCode::ACCEPTED.into_response(),
        }
    };
    let resumed = || async {
        (
            [("content-type", "text/event-stream")],
            "data: {\"jsonrpc\":\"2.0\",\"id\":2,\"result\":{\"resumed\":true}}\n\n",
        )
    };
    Server::start(Router::new().route("/mcp", post(handle).get(resumed)))
}

#[tokio::test]
async fn a_modern_provider_is_paged_called_cancelled_and_heard() {
    let desk = Desk::new();
    desk.tools
        .lock()
        .unwrap()
        .extend((0..2500).map(|n| Arc::new(json!({"name": format!("t{n}")}))));
    let server = Server::start(desk.app());
    let provider = provider(server.url());
    let connection = provider.connection().await.unwrap();
    assert_eq!(provider.status(), Status::Up { protocol: MODERN.into() });
    let catalog = connection.list_tools(crate::mcp::provider::Relist::Everything).await.unwrap();
    assert_eq!(
        (catalog.server_name.as_str(), catalog.tools.len(), &catalog.tools[0]),
        ("sayso", 2502, &echo_tool())
    );

    let (sender, mut reports) = ProgressSender::channel();
    let (arguments, trace) =
        (json!({"region": " zürich"}), format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16)));
    let call = ToolCall {
        definition: &catalog.tools[0],
        bearer: Some(Secret::new("bob".into())),
        traceparent: Some(&trace),
        progress: Some(sender),
        ..tool_call("echo", &arguments)
    };
    assert_eq!(connection.call(call).await.unwrap()["content"][0]["text"], "done");
    assert_eq!(reports.try_recv().unwrap().message.as_deref(), Some("waiting"));
    let seen = desk.call(0).await;
    assert_eq!(
        (seen.caller.as_str(), &seen.arguments, seen.traceparent),
        ("bob", &arguments, Some(trace))
    );

    let call = tool_call("hold", &arguments);
    let cancel = call.cancel.clone();
    let (outcome, seen) = tokio::join!(connection.call(call), async {
        let seen = desk.call(1).await;
        cancel.cancel();
        seen
    });
    assert!(matches!(outcome, Err(CallError::Unknown(_))));
    until("the provider sees the cancellation", || seen.cancelled.is_cancelled()).await;
    assert!(matches!(
        connection.call(ToolCall { cancel, ..tool_call("echo", &arguments) }).await,
        Err(CallError::NotSent(_))
    ));

    let changes = provider.changes();
    desk.change_tools_once_heard().await;
    until("the change is announced", || changes.has_changed().unwrap()).await;
    assert_eq!(desk.count(), 2);
}

#[tokio::test]
async fn the_official_server_is_listed_and_its_errors_are_definite() {
    struct Empty;
    impl rmcp::ServerHandler for Empty {}
    let service = StreamableHttpService::new(
        || Ok(Empty),
        Arc::new(LocalSessionManager::default()),
        Default::default(),
    );
    let server = Server::start(Router::new().route_service("/mcp", service));
    let provider = provider(server.url());
    let connection = provider.connection().await.unwrap();
    assert_eq!(provider.status(), Status::Up { protocol: MODERN.into() });
    assert_eq!(
        connection.list_tools(crate::mcp::provider::Relist::Everything).await.unwrap().server_name,
        "rmcp"
    );
    assert!(matches!(
        connection.call(tool_call("none", &json!({}))).await,
        Err(CallError::Rejected { .. })
    ));
    assert!(connection.is_open());
}

#[tokio::test]
async fn an_expired_session_heals_without_resending_the_call() {
    let (session, calls) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&calls);
    let server = legacy_server(Arc::clone(&session), move |_| {
        counter.fetch_add(1, Ordering::SeqCst).to_string().into_response()
    });
    let provider = provider(server.url());
    for _ in 0..3 {
        let connection = provider.connection().await.unwrap();
        assert_eq!(
            connection
                .list_tools(crate::mcp::provider::Relist::Everything)
                .await
                .unwrap()
                .server_name,
            "old"
        );
        session.fetch_add(1, Ordering::SeqCst);
        assert!(matches!(
            connection.call(tool_call("t", &json!({}))).await,
            Err(CallError::Rejected { code: 404, .. })
        ));
        assert!(matches!(
            connection.call(tool_call("t", &json!({}))).await,
            Err(CallError::NotSent(_))
        ));
    }
    assert_eq!(calls.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn only_a_definite_refusal_counts_as_one() {
    let events = |body: String| ([("content-type", "text/event-stream")], body).into_response();
    let server = legacy_server(Arc::default(), move |message| {
        let result = |result| json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        match message["params"]["name"].as_str().unwrap() {
            "resumes" => events("id: 1\ndata:\n\n".into()),
            "ends" => events(": bye\n\n".into()),
            "huge" => Json(result(json!({"text": "x".repeat(300_000)}))).into_response(),
            "huge-event" => {
                events(format!("data: {}\n\n", result(json!({"text": "x".repeat(300_000)}))))
            }
            "asks" => {
                let asked = json!({"where": {"method": "roots/list"}});
                Json(result(json!({"resultType": "input_required", "inputRequests": asked})))
                    .into_response()
            }
            status => StatusCode::from_bytes(status.as_bytes()).unwrap().into_response(),
        }
    });
    let provider = provider(server.url());
    let connection = provider.connection().await.unwrap();
    assert_eq!(
        connection.call(tool_call("resumes", &json!({}))).await,
        Ok(json!({"resumed": true}))
    );
    for name in ["huge", "huge-event"] {
        let outcome = connection.call(tool_call(name, &json!({}))).await;
        assert!(matches!(outcome, Err(CallError::Oversized(_))), "{name}");
    }
    for name in ["ends", "202", "303", "408", "500", "503"] {
        assert!(
            matches!(
                connection.call(tool_call(name, &json!({}))).await,
                Err(CallError::Unknown(_))
            ),
            "{name}"
        );
    }
    for name in ["asks", "429", "401"] {
        assert!(
            matches!(
                connection.call(tool_call(name, &json!({}))).await,
                Err(CallError::Rejected { .. })
            ),
            "{name}"
        );
    }
}

#[tokio::test]
async fn errors_never_repeat_a_secret_from_the_url() {
    let server = legacy_server(Arc::default(), |message| {
        Json(json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": 1, "message": "bad key s3cr3t-key"}})).into_response()
    });
    let provider = provider(format!("{}?key=s3cr3t-key", server.url()));
    let connection = provider.connection().await.unwrap();
    let refused = connection.call(tool_call("t", &json!({}))).await;
    assert_eq!(
        refused,
        Err(CallError::Rejected { code: 1, http_status: None, message: "bad key ***".into() })
    );
    drop(server);
    while connection.is_open() {
        assert!(
            !connection
                .list_tools(crate::mcp::provider::Relist::Everything)
                .await
                .unwrap_err()
                .0
                .contains("s3cr3t")
        );
    }
    let cause = provider.connection().await.unwrap_err().0;
    assert!(cause.starts_with("cannot connect") && !cause.contains("s3cr3t"), "{cause}");
}

#[tokio::test]
async fn a_passing_fault_does_not_decide_the_era() {
    for (status, faults, expected) in
        [(503, 1, MODERN), (429, 1, MODERN), (500, usize::MAX, LEGACY)]
    {
        let probes = Arc::new(AtomicUsize::new(0));
        let falter = move |request: axum::extract::Request, next: axum::middleware::Next| {
            let is_probe =
                request.headers().get("mcp-method").is_some_and(|m| m == "server/discover");
            let fails = is_probe && probes.fetch_add(1, Ordering::SeqCst) < faults;
            async move {
                if fails {
                    StatusCode::from_u16(status).unwrap().into_response()
                } else {
                    next.run(request).await
                }
            }
        };
        let server = Server::start(Desk::new().app().layer(axum::middleware::from_fn(falter)));
        let provider = provider(server.url());
        up(&provider).await;
        assert_eq!(provider.status(), Status::Up { protocol: expected.into() }, "{status}");
    }
}

#[tokio::test]
async fn a_failing_provider_is_tried_ever_less_often_until_it_is_back() {
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&attempts);
    let falter = move |request: axum::extract::Request, next: axum::middleware::Next| {
        let mut seen = seen.lock().unwrap();
        if request.headers().get("mcp-method").is_some_and(|m| m == "server/discover") {
            seen.push(std::time::Instant::now());
        }
        let fails = seen.len() <= 3;
        async move {
            if fails { StatusCode::BAD_GATEWAY.into_response() } else { next.run(request).await }
        }
    };
    let server = Server::start(Desk::new().app().layer(axum::middleware::from_fn(falter)));
    let provider = provider(server.url());
    assert_eq!(
        up(&provider)
            .await
            .list_tools(crate::mcp::provider::Relist::Tools)
            .await
            .unwrap()
            .tools
            .len(),
        2
    );
    // Lower bounds only, which a slow machine cannot break.
    let attempts = attempts.lock().unwrap();
    assert_eq!(attempts.len(), 4);
    for (pair, least) in attempts.windows(2).zip([250, 500, 1000]) {
        assert!(pair[1] - pair[0] >= Duration::from_millis(least));
    }
}

#[tokio::test]
async fn a_write_whose_lease_has_run_out_is_not_posted() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let server = legacy_server(Arc::default(), move |message| {
        counted.fetch_add(1, Ordering::SeqCst);
        Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": {}})).into_response()
    });
    let (provider, arguments) = (provider(server.url()), json!({}));
    let within = |lease| {
        let fence = Some(crate::mcp::provider::Fence::after(lease));
        ToolCall { fence, ..tool_call("t", &arguments) }
    };
    let late = up(&provider).await.call(within(Duration::ZERO)).await;
    assert!(matches!(late, Err(CallError::NotSent(_))), "{late:?}");
    up(&provider).await.call(within(WAIT)).await.unwrap();
    assert_eq!(calls.load(Ordering::SeqCst), 1);
}
