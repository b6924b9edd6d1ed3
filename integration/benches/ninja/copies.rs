//! Ten layers of `cp`, in which each file is copied from the layer below.

use std::cell::Cell;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::measure::{Tree, compare, row};

const LAYERS: usize = 10;

pub struct Copies {
    ours: Tree,
    ninja: Tree,
    width: usize,
    size: String,
}

fn path(layer: usize, file: usize) -> String {
    if layer == 0 { format!("in/{file}.txt") } else { format!("out/_steps/layer{layer}/{file}.txt") }
}

impl Copies {
    pub fn new(root: &Path, actions: usize) -> Self {
        let (ours, ninja, width) =
            (Tree::for_handheld(&root.join("a")), Tree::for_ninja(&root.join("b")), actions / LAYERS);
        let (mut manifest, mut rules) = (String::new(), String::from("rule cp\n  command = cp $in $out\n"));
        for layer in 1..=LAYERS {
            let each = if layer == 1 { "in/*.txt".into() } else { format!("step:layer{}", layer - 1) };
            let body = r#"command "cp" "{input}" "{output}"; output "{stem}.txt""#;
            writeln!(manifest, r#"step "layer{layer}" each="{each}" {{ {body}; }}"#).unwrap();
            (0..width)
                .for_each(|file| writeln!(rules, "build {}: cp {}", path(layer, file), path(layer - 1, file)).unwrap());
        }
        ours.write("mobile.kdl", manifest);
        ninja.write("build.ninja", rules);
        for tree in [&ours, &ninja] {
            (0..width).for_each(|file| tree.write(&path(0, file), format!("file {file}\n")));
        }
        Self { ours, ninja, width, size: format!("{},000 actions", actions / 1000) }
    }

    pub fn clean(&self, rounds: usize) {
        let [ours, ninja] = compare(rounds, [&|| self.ours.time_clean("build"), &|| self.ninja.time_clean("")]);
        row(&format!("Clean, {}", self.size), ours, "Ninja", ninja);
    }

    pub fn no_op(&self, rounds: usize) -> Duration {
        let all = (0..=LAYERS).flat_map(|layer| (0..self.width).map(move |file| path(layer, file)));
        let (all, folder): (Vec<_>, _) = (all.collect(), fs::File::open(&self.ninja.root).unwrap());
        let floor = || {
            let started = Instant::now();
            all.iter().for_each(|path| _ = rustix::fs::statat(&folder, path, rustix::fs::AtFlags::empty()).unwrap());
            started.elapsed()
        };
        rustix::fs::sync();
        let [ours, ninja, floor] = compare(rounds, [&|| self.ours.time("build"), &|| self.ninja.time(""), &floor]);
        let case = format!("No-op, {}", self.size);
        row(&case, ours, "Ninja", ninja);
        row(&case, ours, "one thread's `stat` of each file", floor);
        let (our_peak, its_peak) = (self.ours.peak_mebibytes("build"), self.ninja.peak_mebibytes(""));
        println!("| {case}, peak memory | {our_peak:.1} MiB | Ninja: {its_peak:.1} MiB | {:.2} |", our_peak / its_peak);
        ours
    }

    pub fn one_edit(&self, rounds: usize) {
        let edits = Cell::new(0);
        let after_edit = |tree: &Tree, args| {
            // New each time, so that nothing comes from the cache.
            let text = format!("edit {}", edits.replace(edits.get() + 1));
            tree.write(&path(0, self.width / 2), &text);
            // Nobody builds within the clock's tick in which they saved.
            std::thread::sleep(Duration::from_millis(20));
            let time = tree.time(args);
            assert_eq!(fs::read_to_string(tree.root.join(path(LAYERS, self.width / 2))).unwrap(), text);
            time
        };
        let [ours, ninja] = compare(rounds, [&|| after_edit(&self.ours, "build"), &|| after_edit(&self.ninja, "")]);
        row(&format!("One input edited, {}", self.size), ours, "Ninja", ninja);
    }
}
