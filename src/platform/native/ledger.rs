//! Reads `struct ledger` of the watcher's ledger.c, and names the functions in its call stacks.

use std::collections::HashMap;
use std::ops::Range;

use super::instruments::LIBRARY;
use super::preloaded::{take_text, take_words};
use crate::binary::elf::Functions;
use crate::model::{History, Site};

const MODULES: usize = 64;
const PATH_LENGTH: usize = 232;
const AGES: usize = 32;
const DEEPEST: usize = 32;

/// Gives the bytes of a module, by its name and its path.
type Contents<'a> = &'a dyn Fn(&str, &str) -> Option<Vec<u8>>;

struct Module {
    name: String,
    bias: u64,
    addresses: Range<u64>,
    functions: Functions,
}

impl Module {
    fn take(bytes: &mut &[u8], program: &str, contents: Contents) -> Option<Self> {
        let [bias, start, end] = take_words(bytes)?;
        let path = take_text(bytes, PATH_LENGTH)?;
        let name = if path.is_empty() { program } else { path.rsplit('/').next()? };

        let mut functions = Functions::default();
        if start < end
            && let Some(contents) = contents(name, &path)
            && let Ok(file) = object::File::parse(&*contents)
        {
            functions = Functions::of(&file);
        }
        Some(Self { name: name.into(), bias, addresses: start..end, functions })
    }
}

/// `program` is the name of the module that has no path.
pub fn sites(mut bytes: &[u8], program: &str, contents: Contents) -> Vec<Site> {
    let Some([ticks, _]) = take_words(&mut bytes) else { return Vec::new() };
    let modules: Vec<_> = (0..MODULES).filter_map(|_| Module::take(&mut bytes, program, contents)).collect();

    let name = |address: u64| {
        let module = modules.iter().find(|module| module.addresses.contains(&address))?;
        if module.name == LIBRARY {
            return None;
        }
        // A return address may lie just past the function that made the call.
        Some(module.functions.at(address - module.bias - 1).unwrap_or_else(|| format!("[{}]", module.name)))
    };
    let mut names = HashMap::new();
    let mut cached_name = |address| names.entry(address).or_insert_with(|| name(address)).clone();

    let mut sites = Vec::new();
    while let Some(site) = take_site(&mut bytes, ticks, &mut cached_name) {
        sites.push(site);
    }
    Site::merge(sites)
}

/// `name` gives the function at an address, or nothing for a frame that is to be left out.
fn take_site(bytes: &mut &[u8], ticks: u64, name: impl FnMut(u64) -> Option<String>) -> Option<Site> {
    let [held, blocks, was_refused] = take_words(bytes)?;
    let [high, rises, first, last, longest_pause] = take_words(bytes)?;
    let highs = take_words::<AGES>(bytes)?.to_vec();
    let frames = take_words::<DEEPEST>(bytes)?.into_iter().take_while(|&address| address != 0);
    Some(Site {
        stack: frames.filter_map(name).collect(),
        bytes: held,
        blocks,
        growing: History { high, rises, first, last, longest_pause, highs }.keeps_growing(held, ticks),
        was_refused: was_refused != 0,
        run: None,
    })
}
