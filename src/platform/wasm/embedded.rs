//! Runs a module on wasmi, with WASI: `handheld internal wasm OPTIONS SCRATCH`.
//! It takes the options of the watcher in JavaScript, and gives the same report and the same words for a trap.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use serde::Deserialize;
use wasmi::errors::{ErrorKind, InstantiationError, LinkerError};
use wasmi::{
    Config, Engine, Error, ExternType, Instance, Linker, Memory, Module, ResourceLimiter, Store, TrapCode, Val,
};
use wasmi_wasi::wasi_common::pipe::WritePipe;
use wasmi_wasi::{Dir, WasiCtx, WasiCtxBuilder, ambient_authority};

use super::watched::{Counted, Gauge, LAST_WORDS, ModuleReport, NULL_ZONE};
use crate::binary::wasm::{COUNT_OF, Layout};
use crate::engine::ROOT;

const PAINT: u8 = 0x5a;
const SERIES_LENGTH: usize = 64;
/// About what a browser's engine has room for, with small frames.
const DEEPEST_CALLS: usize = 30_000;
const LARGEST_VALUE_STACK: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    program: String,
    layout: String,
    report: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    until_stdout: Option<String>,
    cap: usize,
    /// It is there for a test that finds the project's files around it.
    test: Option<serde::de::IgnoredAny>,
}

struct Host {
    wasi: WasiCtx,
    growth: Growth,
}

/// The limit is the cap, or the module's own maximum if that is lower.
#[derive(Default)]
struct Growth {
    cap: usize,
    /// At the start, and after each growth.
    sizes: Vec<u64>,
    asked: u64,
}

impl ResourceLimiter for Growth {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool, wasmi_core::LimiterError> {
        let is_allowed = desired <= self.cap && maximum.is_none_or(|maximum| desired <= maximum);
        if !is_allowed {
            if self.asked == 0 {
                self.asked = desired as u64;
            }
        } else if current == 0 {
            self.sizes = vec![desired as u64];
        } else if desired > current {
            self.sizes.push(desired as u64);
        }
        Ok(is_allowed)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool, wasmi_core::LimiterError> {
        Ok(true)
    }

    fn instances(&self) -> usize {
        usize::MAX
    }

    fn tables(&self) -> usize {
        usize::MAX
    }

    fn memories(&self) -> usize {
        usize::MAX
    }
}

/// stdout, until it has shown the text that `until` waits for.
struct Awaiting {
    text: Vec<u8>,
    recent: Vec<u8>,
    has_come: Arc<AtomicBool>,
}

impl Write for Awaiting {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.recent.drain(..self.recent.len().saturating_sub(self.text.len()));
        self.recent.extend(bytes);
        if self.recent.windows(self.text.len()).any(|window| window == self.text) {
            self.has_come.store(true, Relaxed);
        }

        io::stdout().write_all(bytes)?;
        self.flush()?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Returns the program's exit code.
pub fn interpret(options: &str, scratch: &Path) -> Result<u8> {
    let options: Options = serde_json::from_str(options)?;
    let layout: Layout = serde_json::from_slice(&fs::read(scratch.join(&options.layout))?)?;

    let stopped = Arc::new(AtomicBool::new(false));
    let mut wasi = WasiCtxBuilder::new();
    wasi.inherit_stdio().arg(&options.program)?.args(&options.args)?.envs(&Vec::from_iter(options.env))?;
    wasi.preopened_dir(Dir::open_ambient_dir(".", ambient_authority())?, ".")?;
    if options.test.is_some() {
        wasi.preopened_dir(Dir::open_ambient_dir(ROOT, ambient_authority())?, ROOT)?;
    }
    if let Some(text) = options.until_stdout {
        wasi.stdout(Box::new(WritePipe::new(Awaiting {
            text: text.into(),
            recent: Vec::new(),
            has_come: stopped.clone(),
        })));
    }

    let mut store = store_for(wasi.build(), options.cap);
    let must_stop = stopped.clone();
    store.call_hook(move |_, _| if must_stop.load(Relaxed) { Err(Error::i32_exit(0)) } else { Ok(()) });

    let module = fs::read(scratch.join(&options.program))?;
    let (mut memory, mut instance) = (None, None);
    let exit = run(&module, &layout, &mut store, &mut memory, &mut instance)
        .unwrap_or_else(|error| exit_code_after(&error)) as u8;

    let was_stopped = stopped.swap(false, Relaxed);
    let counted = instance.and_then(|instance| counts(instance, &mut store));
    let mut gauge = Gauge { initialised: layout.initialised, ..Gauge::default() };
    if let Some(size) = layout.stack {
        if let Some(memory) = memory {
            gauge.stack = Some(stack_peak(memory.data_mut(&mut store), size));
            gauge.stack_size = Some(size);
        } else if size == 0 {
            gauge.stack = Some(0);
            gauge.stack_size = Some(0);
        }
    }

    let Growth { sizes, asked, .. } = &store.data().growth;
    let final_size = sizes.last().copied().unwrap_or(0);
    let stretch = sizes.len().div_ceil(SERIES_LENGTH).max(1);
    gauge.heap = Some(final_size);
    gauge.heap_series = sizes.chunks(stretch).filter_map(|sizes| sizes.last().copied()).collect();
    gauge.data_end = sizes.first().copied().unwrap_or(0);

    let report = ModuleReport {
        started: true,
        exit: Some(exit.into()),
        stopped: was_stopped,
        counted,
        memory: final_size,
        grows: sizes.len().saturating_sub(1) as u64,
        asked: *asked,
        gauge: Some(gauge),
        ..ModuleReport::default()
    };
    fs::write(scratch.join(&options.report), serde_json::to_vec(&report)?)?;
    Ok(exit)
}

/// Runs a module as a shell would run a program, with all of this machine's files. Returns its exit code.
pub fn start_module(command: &[String]) -> Result<u8> {
    let mut wasi = WasiCtxBuilder::new();
    wasi.inherit_stdio().inherit_env()?.args(command)?;
    for folder in ["/", "."] {
        wasi.preopened_dir(Dir::open_ambient_dir(folder, ambient_authority())?, folder)?;
    }
    let module = fs::read(&command[0])?;
    let ended = run(&module, &Layout::read(&module)?, &mut store_for(wasi.build(), usize::MAX), &mut None, &mut None);
    Ok(ended.unwrap_or_else(|error| exit_code_after(&error)) as u8)
}

fn store_for(wasi: WasiCtx, cap: usize) -> Store<Host> {
    let mut config = Config::default();
    config.set_max_recursion_depth(DEEPEST_CALLS).set_max_stack_height(LARGEST_VALUE_STACK);
    let mut store = Store::new(&Engine::new(&config), Host { wasi, growth: Growth { cap, ..Growth::default() } });
    store.limiter(|host| &mut host.growth);
    store
}

/// Nothing, unless the module counts its instructions.
fn counts(instance: Instance, store: &mut Store<Host>) -> Option<Counted> {
    let count_of = instance.get_typed_func::<u32, f64>(&*store, COUNT_OF).ok()?;
    let all = (0..)
        .map_while(|index| Some((index, count_of.call(&mut *store, index).ok().filter(|&count| count >= 0.0)? as u64)));
    Some(Counted { functions: all.filter(|&(_, count)| count > 0).collect(), frames: Vec::new() })
}

/// A call of `exit` is an error to wasmi too. Any other error is printed.
fn exit_code_after(error: &Error) -> i32 {
    if let Some(code) = error.i32_exit_status() {
        return code;
    }
    eprintln!("{LAST_WORDS}{}", in_a_browsers_words(error));
    1
}

/// How much of a stack of this size has lost its paint.
fn stack_peak(memory: &mut [u8], size: u64) -> u64 {
    let untouched = painted(memory, size).iter().take_while(|&&byte| byte == PAINT).count() as u64;
    // Frames are aligned to 16 bytes.
    size.saturating_sub(NULL_ZONE + untouched / 16 * 16)
}

fn painted(memory: &mut [u8], stack: u64) -> &mut [u8] {
    memory.get_mut(NULL_ZONE as usize..stack as usize).unwrap_or_default()
}

/// Sets `memory` as soon as the module has one that can be seen, and `started` once it has started.
fn run(
    bytes: &[u8],
    layout: &Layout,
    store: &mut Store<Host>,
    memory: &mut Option<Memory>,
    started: &mut Option<Instance>,
) -> Result<i32, Error> {
    let module = Module::new(store.engine(), bytes)?;
    let mut linker = Linker::new(store.engine());
    wasmi_wasi::add_to_linker(&mut linker, |host: &mut Host| &mut host.wasi)
        .map_err(|error| Error::new(error.to_string()))?;
    // The library's own refuses codes from 126 up.
    let exit = |code: i32| Err::<(), _>(Error::i32_exit(code));
    linker.allow_shadowing(true).func_wrap("wasi_snapshot_preview1", "proc_exit", exit)?;
    for import in module.imports() {
        if let ExternType::Memory(kind) = import.ty() {
            let imported = Memory::new(&mut *store, *kind)?;
            *memory = Some(imported);
            linker.define(import.module(), import.name(), imported)?;
        }
    }

    let instance = linker.instantiate_and_start(&mut *store, &module)?;
    *started = Some(instance);
    if memory.is_none() {
        *memory = instance.exports(&*store).find_map(|export| export.into_memory());
    }
    if let Some((memory, stack)) = memory.zip(layout.stack) {
        painted(memory.data_mut(&mut *store), stack).fill(PAINT);
    }

    let entry = ["_start", "main"].into_iter().find_map(|name| instance.get_func(&*store, name));
    let entry = entry.ok_or_else(|| Error::new("LinkError: it exports neither `_start` nor `main`"))?;
    let signature = entry.ty(&*store);
    let args: Vec<_> = signature.params().iter().copied().map(Val::default_for_ty).collect();
    let mut results: Vec<_> = signature.results().iter().copied().map(Val::default_for_ty).collect();
    entry.call(store, &args, &mut results)?;
    Ok(results.first().and_then(Val::i32).unwrap_or(0))
}

fn in_a_browsers_words(error: &Error) -> String {
    match (error.as_trap_code(), error.kind()) {
        (Some(TrapCode::MemoryOutOfBounds), _) => "RuntimeError: memory access out of bounds".into(),
        (Some(TrapCode::StackOverflow), _) => "RangeError: Maximum call stack size exceeded".into(),
        (Some(trap), _) => format!("RuntimeError: {trap}"),
        (_, ErrorKind::Linker(LinkerError::MissingDefinition { name, .. })) => {
            format!("LinkError: it imports `{name}`")
        }
        (_, ErrorKind::Instantiation(error @ InstantiationError::FuncTypeMismatch { .. })) => {
            format!("LinkError: an import: {error}")
        }
        (_, ErrorKind::Wasm(_) | ErrorKind::Translation(_)) => format!("CompileError: {error}"),
        _ => error.to_string(),
    }
}
