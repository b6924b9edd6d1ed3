//! The options that lead to a remote cache and its workers.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use clap::builder::FalseyValueParser;

use super::options::duration;
use super::usage;
use crate::engine::MOST_JOBS;
use crate::engine::remote::{Address, HEADERS, Remote, Settings};
use crate::model::Findings;

#[derive(Args)]
#[command(next_help_heading = "Remote")]
pub struct Servers {
    /// Share results through a server, as grpc://HOST:PORT or grpcs://…; credentials go in HANDHELD_REMOTE_HEADERS
    #[arg(long, value_name = "URL", env = "HANDHELD_REMOTE_CACHE", hide_env_values = true)]
    remote_cache: Option<String>,
    /// Run commands on a server's workers; it is the cache too, unless another is named
    #[arg(long, value_name = "URL", env = "HANDHELD_REMOTE_EXECUTOR", hide_env_values = true)]
    remote_executor: Option<String>,
    /// The servers' instance
    #[arg(long, value_name = "NAME", env = "HANDHELD_REMOTE_INSTANCE")]
    remote_instance: Option<String>,
    /// Take results from the cache, and give it none
    #[arg(long, env = "HANDHELD_REMOTE_READ_ONLY", value_parser = FalseyValueParser::new())]
    remote_read_only: bool,
    /// A platform property, by which the server chooses workers
    #[arg(long, value_name = "NAME=VALUE", value_parser = property)]
    remote_property: Vec<(String, String)>,
    /// How many commands run on workers at once
    #[arg(long, value_name = "N", default_value = "16")]
    remote_jobs: NonZeroU16,
    /// How long a server may take to answer
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    remote_timeout: Duration,
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write it like OSFamily=linux"),
    }
}

/// A mistake is named by its line alone, as the text is secret.
fn headers() -> Result<Vec<(String, String)>, Findings> {
    let text = std::env::var_os(HEADERS).unwrap_or_default();
    let mut headers = Vec::new();
    for (index, line) in text.to_string_lossy().lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let Some(header) = header(line) else {
            return Err(usage(format!("line {} of {HEADERS} is not like `authorization: Bearer TOKEN`", index + 1)));
        };
        headers.push(header);
    }
    Ok(headers)
}

fn header(line: &str) -> Option<(String, String)> {
    let (name, value) = line.trim().split_once([':', '='])?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_printable = value.chars().all(|c| (' '..='~').contains(&c));
    if is_name && is_printable { Some((name.to_ascii_lowercase(), value.trim().into())) } else { None }
}

/// An empty text names no server, as an empty variable counts as unset.
fn address(option: &str, text: Option<&str>) -> Result<Option<Address>, Findings> {
    let text = text.unwrap_or_default();
    if text.is_empty() {
        return Ok(None);
    }
    Address::parse(text).map(Some).map_err(|why| usage(format!("`{option}`: {why}")))
}

impl Servers {
    pub fn remote(&self) -> Result<Option<Arc<Remote>>, Findings> {
        let executor = address("--remote-executor", self.remote_executor.as_deref())?;
        let Some(cache) = address("--remote-cache", self.remote_cache.as_deref())?.or(executor.clone()) else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Remote::new(Settings {
            cache,
            executor,
            instance: self.remote_instance.clone().unwrap_or_default(),
            headers: headers()?,
            is_read_only: self.remote_read_only,
            properties: self.remote_property.clone(),
            jobs: usize::from(self.remote_jobs.get()).min(MOST_JOBS),
            timeout: self.remote_timeout,
        }))))
    }
}
