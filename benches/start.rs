//! From `sayso serve` to a 200 from `/readyz`, with one provider and one capability.

use std::process::Stdio;
use std::time::{Duration, Instant};

use sayso::net::http_client;

use crate::measure::{Size, median, megabytes};
use crate::support::{Mock, PATIENCE, Site, contract};

pub async fn run(size: Size) {
    let mock = Mock::start(&["echo"]).await;
    let mut site = Site::spawn(&mock.config()).await;
    site.admit(&contract("echo", "read")).await;
    // A restart fixes the port in the config.
    site.restart().await;
    site.stop().await;

    let url = site.url().join("readyz").unwrap();
    let http = http_client(&url).unwrap();
    let (mut times, mut sizes) = (vec![], vec![]);
    for _ in 0..size.pick(21, 3) {
        let began = Instant::now();
        let mut serve = site.admin.command(&["serve"]);
        let mut server = serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !http.get(url.clone()).send().await.is_ok_and(|it| it.status().is_success()) {
            assert!(began.elapsed() < PATIENCE, "it never became ready");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        times.push(began.elapsed().as_secs_f64() * 1e3);
        sizes.push(megabytes(server.id().unwrap(), "VmHWM"));
        server.kill().await.unwrap();
    }
    let (time, memory) = (median(&times), median(&sizes));
    println!("ready in {time:.0} ms and {memory:.0} MB (medians of {})", times.len());
}
