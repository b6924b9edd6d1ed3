//! How a build is getting on, on stderr: a bar on a terminal, and otherwise a line for each action that runs.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{for_log, inert};
use crate::build::Progress;
use crate::engine::{Action, ActionId, Event};
use crate::model::units;

const TICK: Duration = Duration::from_millis(200);
/// An action that is expected to take this long says so.
const LONG: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Commands,
}

pub struct Reporter {
    pub verbosity: Verbosity,
    /// Nothing, unless stderr is a terminal.
    bars: Option<MultiProgress>,
    total: ProgressBar,
    /// Counted apart from the bar, which is too slow to be told of every cached action.
    done: AtomicU64,
    running: Mutex<HashMap<ActionId, ProgressBar>>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ")
}

fn label(action: &Action) -> String {
    if action.estimate < LONG {
        return action.label.clone();
    }
    format!("{} (about {}, and then cached for every project)", action.label, units::duration(action.estimate))
}

impl Reporter {
    pub fn new(verbosity: Verbosity) -> Self {
        let can_redraw = std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let total = ProgressBar::hidden().with_style(style("{elapsed:>4} [{bar:30}] {pos}/{len} actions"));
        total.set_length(0);
        let bars = if can_redraw && verbosity == Verbosity::Normal { Some(MultiProgress::new()) } else { None };
        Self { verbosity, bars, total, done: AtomicU64::new(0), running: Mutex::default() }
    }

    fn write(&self, text: &str) {
        let _ = self.total.suspend(|| std::io::stderr().write_all(for_log(text).as_bytes()));
    }

    fn add_bar(&self, bars: &MultiProgress, id: ActionId, action: &Action) {
        let mut running = self.running.lock().unwrap();
        self.total.set_position(self.done.load(Ordering::Relaxed));
        // The total is shown only now, so that a build with nothing to do draws nothing.
        if self.total.is_hidden() {
            bars.add(self.total.clone()).enable_steady_tick(TICK);
        }

        let is_long = action.estimate >= LONG;
        let template = if is_long { "{elapsed:>4} {wide_msg}" } else { "     {wide_msg}" };
        let line = bars.add(ProgressBar::new_spinner().with_style(style(template)).with_message(inert(&label(action))));
        if is_long {
            line.enable_steady_tick(TICK);
        } else {
            line.tick();
        }
        running.insert(id, line);
    }

    fn remove_bar(&self, bars: &MultiProgress, id: ActionId) {
        self.total.set_position(self.done.load(Ordering::Relaxed));
        if let Some(line) = self.running.lock().unwrap().remove(&id) {
            line.finish_and_clear();
            bars.remove(&line);
        }
    }

    fn write_start(&self, action: &Action, command: Option<String>) {
        let done = self.done.load(Ordering::Relaxed);
        let all = self.total.length().unwrap_or(0);
        let command = command.map(|line| format!("  {}\n", inert(&line))).unwrap_or_default();
        self.write(&format!("[{done}/{all}] {}\n{command}", inert(&label(action)).replace('\n', " ")));
    }
}

impl Progress for Reporter {
    fn event(&self, event: Event) {
        if self.verbosity == Verbosity::Quiet {
            return;
        }
        match event {
            Event::Planned(count) => self.total.set_length(self.done.load(Ordering::Relaxed) + count as u64),
            Event::Recalled(count) => {
                self.done.fetch_add(count as u64, Ordering::Relaxed);
            }
            Event::Restarted => {
                self.done.store(0, Ordering::Relaxed);
                self.say("starting over, as a source has changed or the cache has lost a file");
            }
            Event::Started(id, action, command) => match &self.bars {
                Some(bars) => self.add_bar(bars, id, action),
                None => self.write_start(action, command),
            },
            Event::Finished(id, was_started) => {
                self.done.fetch_add(1, Ordering::Relaxed);
                if was_started && let Some(bars) = &self.bars {
                    self.remove_bar(bars, id);
                }
            }
        }
    }

    fn say(&self, line: &str) {
        self.write(&(inert(line).replace('\n', " ") + "\n"));
    }

    fn mention(&self, line: &str) {
        if self.verbosity != Verbosity::Quiet {
            self.say(line);
        }
    }

    fn shows_commands(&self) -> bool {
        self.verbosity == Verbosity::Commands
    }

    fn finish(&self) {
        self.total.finish_and_clear();
    }
}
