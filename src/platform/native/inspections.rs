//! The inspections of machine code in a build.

use super::conventions::Conventions;
use super::{System, cpu};
use crate::binary::instructions::Lacking;
use crate::binary::unwind::{KeptRegisters, Tables, is_assembly};
use crate::binary::{archive, elf};
use crate::engine::File;
use crate::model::{Cell, Key, Kind, Limit, Settings};
use crate::platform::{Inspection, Product, is_shared};

/// The one that reads programs and shared libraries.
pub fn of_segments(settings: &Settings) -> Inspection {
    Inspection::new("the segments", elf::Loadable::on(settings))
}

/// The program or library itself, and the libraries beside it.
pub fn code_files(product: &Product) -> Vec<File> {
    [&product.main].into_iter().chain(product.beside.iter().filter(|file| is_shared(file))).cloned().collect()
}

pub fn of_product(cell: &Cell, product: &Product) -> Vec<(Inspection, Vec<File>)> {
    let mut code = product.compiled.objects.clone();
    // A `post` may have put other code in.
    if !cell.recipe.posts.is_empty() {
        code.push(product.main.clone());
    }

    // They get the objects, so that a finding names its source.
    let mut all = Vec::new();
    if let Some(tables) = Tables::required(&cell.settings) {
        all.push((Inspection::new("the unwind tables", tables).holding(Limit::Unwind), code.clone()));
    } else {
        let assembly = code.iter().filter(|file| is_assembly(&file.name)).cloned().collect();
        all.push((Inspection::new("the saved registers", KeptRegisters), assembly));
    }
    if let Some(lacking) = Lacking::on(&cell.settings) {
        let for_any_cpu = code.iter().filter(|file| !product.compiled.beyond_cpu.contains(&file.name));
        all.push((Inspection::new("the instructions", lacking), for_any_cpu.cloned().collect()));
    }
    if let Some(conventions) = Conventions::of(cell) {
        all.push((Inspection::new("the ABI", conventions), code));
    }
    for (inspection, _) in &mut all {
        // A linked file is judged by what it adds to the objects.
        inspection.judges_each_alone = cell.toolchain.compiles() && cell.recipe.posts.is_empty();
    }

    let is_emulated = System::of(cell).is_emulated() && cell.settings.get(Key::Runner).is_none();
    if cell.kind == Kind::Program
        && is_emulated
        && let Some(traps) = cpu::traps(cell, None)
    {
        all.push((Inspection::new("the ifuncs", traps), code_files(product)));
    }
    if cell.kind != Kind::Library {
        all.push((of_segments(&cell.settings), code_files(product)));
    } else if !cell.toolchain.compiles() {
        // Whatever the device asks for, nobody has seen what such an archive holds.
        all.push((Inspection::new("the members", archive::Members), vec![product.main.clone()]));
    }
    all
}
