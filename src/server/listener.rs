//! Accepting connections and serving HTTP on them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connections::{ConnectionLimiter, ConnectionSlot};
use super::door::Entrance;
use super::stall::WriteTimeout;
use super::tls::Tls;

/// How long a connection may wait for a request's head. It is longer than common clients keep an
/// idle connection, so that none sends a call into one that is just being closed.
const IDLE: Duration = Duration::from_secs(120);
/// The most that a connection buffers, and so the largest head of a request.
const BUFFER_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub struct Listener {
    pub agents: Arc<Entrance>,
    /// For all that is not for agents.
    pub router: Router,
    pub limiter: Arc<ConnectionLimiter>,
    pub tls: Option<Arc<Tls>>,
    /// Finish the requests under way, and take no more.
    pub stopping: CancellationToken,
    /// Drop everything.
    pub closed: CancellationToken,
    pub tasks: TaskTracker,
}

impl Listener {
    pub async fn serve(self, mut socket: TcpListener) {
        // axum's `accept` waits out errors such as a lack of file descriptors.
        while let Some((stream, peer)) =
            self.stopping.run_until_cancelled(axum::serve::Listener::accept(&mut socket)).await
        {
            let _ = stream.set_nodelay(true);
            let seat = self.limiter.take();
            let connection = seat.clone().keep(self.clone().greet(stream, peer, seat));
            self.tasks.spawn(self.closed.clone().run_until_cancelled_owned(connection));
        }
    }

    async fn greet(self, stream: TcpStream, peer: SocketAddr, seat: Arc<ConnectionSlot>) {
        let Some(tls) = self.tls.clone() else {
            return self.converse(WriteTimeout::new(stream), peer, seat).await;
        };
        // Boxed, so that a plain connection does not pay for TLS's state.
        let secure = async move {
            let accepted = self.stopping.run_until_cancelled(tls.accept(stream)).await;
            if let Some(stream) = accepted.flatten() {
                self.converse(stream, peer, seat).await;
            }
        };
        Box::pin(secure).await;
    }

    async fn converse(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        peer: SocketAddr,
        seat: Arc<ConnectionSlot>,
    ) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER_BYTES);
        let routes = TowerToHyperService::new(self.router);
        let (agents, routes, seat) = (&*self.agents, &routes, &seat);
        let service = service_fn(move |request: hyper::Request<Incoming>| {
            seat.serve(request, move |mut request| async move {
                if agents.serves(request.uri().path()) {
                    return Ok(agents.serve(request).await);
                }
                request.extensions_mut().insert(ConnectInfo(peer));
                Box::pin(routes.call(request)).await
            })
        });
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
