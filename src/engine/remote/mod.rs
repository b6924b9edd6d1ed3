//! Other machines' caches and workers. They only ever save work: whatever goes wrong there, the action runs here.

mod cache;
#[cfg(feature = "remote")]
mod grpc;

mod script;
mod server;
mod worker;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;

use super::{Digest, interrupt};
use server::Server;
pub(super) use worker::RemoteResult;

/// The variable that holds the credentials.
pub const HEADERS: &str = "HANDHELD_REMOTE_HEADERS";
const SHORTEST_SECRET: usize = 4;

pub struct Settings {
    pub cache: Address,
    pub executor: Option<Address>,
    pub instance: String,
    /// Their values are secrets.
    pub headers: Vec<(String, String)>,
    pub is_read_only: bool,
    pub properties: Vec<(String, String)>,
    pub jobs: usize,
    /// For one answer.
    pub timeout: Duration,
}

#[derive(Clone, PartialEq)]
pub struct Address {
    /// With its port.
    pub host: String,
    pub has_tls: bool,
}

impl Address {
    /// The error does not repeat the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if !cfg!(feature = "remote") {
            return Err("this handheld was built without its `remote` feature");
        }

        let (scheme, host) = text.trim().trim_end_matches('/').split_once("://").unwrap_or_default();
        if host.contains('@') {
            return Err("credentials belong in HANDHELD_REMOTE_HEADERS, and not in the address");
        }
        if !["grpc", "grpcs"].contains(&scheme) {
            return Err("an address starts with grpc:// or grpcs://");
        }
        let has_name = !host.is_empty() && !host.starts_with(':');
        if !has_name || !host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c)) {
            return Err("an address has a host and a port, and no path; `--remote-instance` names an instance");
        }
        if let Some((_, port)) = host.rsplit_once(':')
            && !port.ends_with(']')
            && port.parse::<u16>().is_err()
        {
            return Err("the address's port is not a number below 65536");
        }
        Ok(Self { host: host.into(), has_tls: scheme == "grpcs" })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "grpc{}://{}", if self.has_tls { "s" } else { "" }, self.host)
    }
}

/// One server, which is called when it is first needed, and not again once it has failed.
#[derive(Default)]
struct Connection {
    server: OnceLock<Option<Box<dyn Server>>>,
    has_failed: AtomicBool,
}

/// What lasts for as long as one command does.
pub struct Remote {
    settings: Settings,
    cache: Connection,
    /// Unused where the executor is the cache.
    executor: Connection,
    is_read_only: AtomicBool,
    /// Whether the cache has been seen to keep a result that it was given.
    keeps_results: AtomicBool,
    /// The worst that has happened, and whether it ended the use of a server.
    trouble: Mutex<Option<(String, bool)>>,
    /// Files that a worker did not have.
    lacking: Mutex<HashSet<PathBuf>>,
    running: Mutex<usize>,
    finished: Condvar,
}

impl Remote {
    pub fn new(settings: Settings) -> Self {
        Self {
            is_read_only: settings.is_read_only.into(),
            keeps_results: AtomicBool::new(false),
            settings,
            cache: Connection::default(),
            executor: Connection::default(),
            trouble: Mutex::default(),
            lacking: Mutex::default(),
            running: Mutex::new(0),
            finished: Condvar::new(),
        }
    }

    /// The one warning that there is to give.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().unwrap().clone().map(|(message, _)| message)
    }

    /// Stands for the cache that results are given to. Nothing, if none are.
    pub fn mark(&self) -> Option<NonZeroU64> {
        if self.is_read_only.load(Relaxed) || self.cache.has_failed.load(Relaxed) {
            return None;
        }
        let digest = Digest::of_value(&(self.settings.cache.to_string(), &self.settings.instance));
        NonZeroU64::new(u64::from_le_bytes(*digest.bytes().first_chunk()?))
    }

    pub(super) fn jobs(&self) -> usize {
        self.settings.jobs
    }

    pub(super) fn warn(&self, mut message: String, is_final: bool) {
        // A server may repeat what it was sent.
        let words = self.settings.headers.iter().flat_map(|(_, value)| value.split([' ', ';', ',', '=']));
        let mut secrets: Vec<_> =
            words.filter(|word| word.len() >= SHORTEST_SECRET && !["Bearer", "Basic"].contains(word)).collect();
        // One may be part of another, whose rest would then be shown.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        for secret in secrets {
            message = message.replace(secret, "…");
        }
        let message = message.chars().take(500).collect::<String>().replace('\n', " ");

        let mut trouble = self.trouble.lock().unwrap();
        if trouble.as_ref().is_none_or(|(_, was_final)| is_final && !was_final) && !interrupt::requested() {
            *trouble = Some((message, is_final));
        }
    }

    /// Nothing, if the server fails now or has failed before.
    fn call<T>(&self, address: &Address, request: impl FnOnce(&dyn Server) -> Result<T>) -> Option<T> {
        let connection = if *address == self.settings.cache { &self.cache } else { &self.executor };
        let give_up = |error: anyhow::Error| {
            connection.has_failed.store(true, Relaxed);
            self.warn(format!("went on without {address}: {error:#}"), true);
        };

        let server = connection.server.get_or_init(|| match connect(address, &self.settings) {
            Ok(server) => Some(server),
            Err(error) => {
                give_up(error);
                None
            }
        });
        let server = server.as_deref()?;
        if connection.has_failed.load(Relaxed) {
            return None;
        }

        match request(server) {
            Ok(answer) => Some(answer),
            Err(error) => {
                give_up(error);
                None
            }
        }
    }

    /// Waits until fewer than `jobs` are running. The caller counts as one of them until it drops the turn.
    fn wait_for_turn(&self) -> Turn<'_> {
        let is_full = |running: &mut usize| *running >= self.settings.jobs;
        let mut running = self.finished.wait_while(self.running.lock().unwrap(), is_full).unwrap();
        *running += 1;
        Turn(self)
    }
}

/// A place among the commands that run on workers. A panic frees it too, or the others would wait for ever.
struct Turn<'a>(&'a Remote);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.running.lock().unwrap() -= 1;
        self.0.finished.notify_one();
    }
}

#[cfg(feature = "remote")]
use grpc::connect;

#[cfg(not(feature = "remote"))]
fn connect(_: &Address, _: &Settings) -> Result<Box<dyn Server>> {
    unreachable!("no address can be given")
}

#[cfg(all(test, feature = "remote"))]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_scheme_and_a_host() {
        for text in ["grpc://cache:9092", "grpcs://cache", "grpc://[::1]", "grpcs://[::1]:443"] {
            assert_eq!(Address::parse(&format!(" {text}/ ")).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_wrong_address_is_told_what_is_wrong() {
        for (text, start) in [
            ("https://user:secret@cache", "credentials belong"),
            ("cache:9092", "an address starts with"),
            ("grpc://cache/main", "an address has a host"),
            ("grpc://:9092", "an address has a host"),
            ("grpc://cache:65536", "the address's port"),
        ] {
            assert!(Address::parse(text).err().unwrap().starts_with(start), "{text}");
        }
    }
}
