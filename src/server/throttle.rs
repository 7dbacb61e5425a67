//! The rate of failed logins, by client address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;

use crate::model::sync::lock;
use crate::model::time::{Span, Timestamp};

const WINDOW: Span = Span::minutes(1);
/// Addresses past this many share one allowance, so that memory stays bounded.
const ADDRESSES: usize = 50_000;
const EVERYBODY_ELSE: IpAddr = IpAddr::V6(Ipv6Addr::from_bits(u128::MAX));

pub struct Throttle {
    most: usize,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    ends: Timestamp,
    failures: HashMap<IpAddr, usize>,
}

impl Throttle {
    pub fn new(most_per_minute: usize) -> Self {
        Self { most: most_per_minute, window: Mutex::default() }
    }

    /// How long this address must wait, if it has failed too often.
    pub fn wait_for(&self, address: IpAddr, now: Timestamp) -> Option<Span> {
        let window = lock(&self.window);
        let failures = window.failures.get(&window.key(address)).copied().unwrap_or(0);
        (now < window.ends && failures >= self.most).then(|| window.ends.since(now))
    }

    pub fn count(&self, address: IpAddr, now: Timestamp) {
        let mut window = lock(&self.window);
        if now >= window.ends {
            *window = Window { ends: now + WINDOW, failures: HashMap::new() };
        }
        let key = window.key(address);
        *window.failures.entry(key).or_default() += 1;
    }

    /// Takes back one count, for a sign-on that has succeeded after all.
    pub fn forgive(&self, address: IpAddr) {
        let mut window = lock(&self.window);
        let key = window.key(address);
        window.failures.entry(key).and_modify(|count| *count = count.saturating_sub(1));
    }
}

impl Window {
    fn key(&self, address: IpAddr) -> IpAddr {
        let key = match address.to_canonical() {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => IpAddr::V6(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)),
            address => address,
        };
        let has_room = self.failures.len() < ADDRESSES || self.failures.contains_key(&key);
        if has_room { key } else { EVERYBODY_ELSE }
    }
}
