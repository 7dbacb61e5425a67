//! The server: its configuration, its routes and its stream of events.

mod config;
mod events;
mod routes;

use reqwest::{Method, RequestBuilder};
use sayso::client::Logins;
use sayso::net::http_client;

use crate::support::{Home, PATIENCE, Site};

/// A request with no token. The path is sent as it is written.
fn request(site: &Site, method: Method, path: &str) -> RequestBuilder {
    let url = site.url().join(path).unwrap();
    http_client(&url).unwrap().request(method, url).timeout(PATIENCE)
}

fn token_of(home: &Home) -> String {
    Logins::load(home.path()).unwrap().current().unwrap().token.expose().to_owned()
}
