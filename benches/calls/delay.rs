//! A relay that makes a database on loopback as slow to reach as one on another machine.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use url::Url;

/// The URL of the same server, with `delay` added to each round trip. The relay uses threads, since
/// tokio's timers are no finer than a millisecond. It lasts as long as the process.
pub fn delayed(server: &Url, delay: Duration) -> Url {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut url = server.clone();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let address = server.socket_addrs(|| None).unwrap()[0];
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(address).unwrap();
            let (from_server, to_client) =
                (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || copy(client, server, delay));
            thread::spawn(move || copy(from_server, to_client, Duration::ZERO));
        }
    });
    url
}

fn copy(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let mut buffer = vec![0; 1 << 20];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
