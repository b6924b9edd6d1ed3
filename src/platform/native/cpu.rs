//! The device's CPU under qemu: a model that has all of its features, traps for the rest, and what the system says of it.

use std::sync::LazyLock;

use serde::Deserialize;

use super::System;
use crate::binary::arm::features::ID_REGISTERS;
use crate::binary::instructions::{CAPPED_REGISTERS, Traps};
use crate::engine::Command;
use crate::host::{Finder, Qemu, QemuOptions};
use crate::model::{Arch, Cell, Cpu, Findings, Key, Settings, table};

#[derive(Deserialize)]
struct Capability {
    #[serde(rename = "#0")]
    name: String,
    bit: u32,
    needs: Option<String>,
    lacks: Option<String>,
    fields: Option<String>,
}

#[derive(Deserialize)]
struct Capabilities {
    armv7: Vec<Capability>,
    arm64: Vec<Capability>,
}

static CAPABILITIES: LazyLock<Capabilities> = LazyLock::new(|| table(include_str!("../../../toolchains/hwcaps.kdl")));

fn named_model(cell: &Cell) -> &'static Cpu {
    cell.settings.cpu().unwrap_or(Cpu::default_for(System::of(cell).arch))
}

fn find(cell: &Cell, models: &[&'static Cpu], with_plugins: bool, finder: &mut Finder) -> Result<Qemu, Findings> {
    let settings = &cell.settings;
    let options = QemuOptions { no_neon: settings.lacks(Key::Neon), no_d32: settings.lacks(Key::D32), with_plugins };
    Qemu::find(finder, System::of(cell).arch, models, options)
}

/// With the model that `cpu` names, or else the nearest below it. That suits a program which gets no traps.
pub fn find_nearest_qemu(cell: &Cell, finder: &mut Finder) -> Result<Qemu, Findings> {
    find(cell, &named_model(cell).covered(), false, finder)
}

/// With a model that runs every instruction of the device.
pub fn find_qemu(cell: &Cell, finder: &mut Finder) -> Result<Qemu, Findings> {
    let features = cell.settings.cpu_features();
    let with_plugins = cell.counts_instructions() && !System::of(cell).is_android();
    let mut qemu = find(cell, &named_model(cell).covering(&features), with_plugins, finder)?;
    if qemu.model.model == "max" && named_model(cell).model != "max" && System::of(cell).arch == Arch::Arm64 {
        // Phones have the shortest vectors, and qemu's own way of signing pointers is far faster than Arm's.
        qemu.add_option(if features.contains("pauth") { "pauth-impdef=on" } else { "pauth=off" });
        if features.contains("sve") || features.contains("sme") {
            qemu.add_option("sve-default-vector-length=16");
        } else {
            qemu.add_option("sve=off,sme=off");
        }
    }
    Ok(qemu)
}

/// What has to be taken away from a model, which is the likeliest one if none is given.
pub fn traps(cell: &Cell, model: Option<&'static Cpu>) -> Option<Traps> {
    let (settings, features) = (&cell.settings, cell.settings.cpu_features());
    let model = model.or_else(|| named_model(cell).covering(&features).first().copied())?;
    let mut lacking: Vec<_> = model.features().difference(&features).copied().collect();
    // qemu's own options take these two away, and SME has a mode in which most of SVE works.
    lacking.retain(|feature| !["neon", "d32"].contains(feature));
    if features.contains("sme") {
        lacking.retain(|feature| !feature.starts_with("sve"));
    }
    if settings.arch() == Some(Arch::Arm64) && !settings.answers_id_registers() {
        lacking.push(ID_REGISTERS);
    }
    if lacking.is_empty() { None } else { Some(Traps { lacking, answers_ifuncs: false }) }
}

/// Tells the watcher how to answer a program's questions about the CPU.
pub fn describe(mut command: Command, settings: &Settings) -> Command {
    command = command.env("HANDHELD_CORES", settings.number(Key::Cores).to_string());
    let (capabilities, heading, version) = match settings.arch() {
        Some(Arch::Armv7) => (&CAPABILITIES.armv7, "model name\t: ARMv7 Processor rev 0 (v7l)\n", 7),
        Some(Arch::Arm64) => (&CAPABILITIES.arm64, "", 8),
        Some(Arch::X86_64) | None => return command,
    };

    let mut features = settings.cpu_features();
    if settings.answers_id_registers() {
        features.insert(ID_REGISTERS);
    }
    let has = |capability: &&Capability| {
        let mut needs = capability.needs.iter().flat_map(|needs| needs.split(' '));
        needs.all(|need| features.contains(need))
            && !capability.lacks.as_deref().is_some_and(|own| features.contains(own))
    };
    let (present, absent): (Vec<_>, Vec<_>) = capabilities.iter().partition(has);

    let bits: u64 = present.iter().map(|capability| 1 << capability.bit).sum();
    let names: Vec<_> = present.iter().map(|capability| capability.name.as_str()).collect();
    let part = settings.cpu().and_then(|cpu| cpu.part.as_deref()).unwrap_or("0x000");
    let core = format!(
        "{heading}BogoMIPS\t: 38.40\nFeatures\t: {}\nCPU implementer\t: 0x41\nCPU architecture: {version}\n\
         CPU variant\t: 0x0\nCPU part\t: {part}\nCPU revision\t: 0\n",
        names.join(" ")
    );
    command
        .env("HANDHELD_HWCAP", (bits & 0xffff_ffff).to_string())
        .env("HANDHELD_HWCAP2", (bits >> 32).to_string())
        .env("HANDHELD_ID_CAPS", id_caps(&absent).map(|caps| format!("{caps:x}")).join(" "))
        .env("HANDHELD_CPUINFO", core)
}

/// The most that each field of the `CAPPED_REGISTERS` may say.
fn id_caps(absent: &[&Capability]) -> [u64; 4] {
    let mut caps = [u64::MAX; 4];
    for field in absent.iter().flat_map(|capability| &capability.fields).flat_map(|fields| fields.split(' ')) {
        let parts: Vec<_> = field.split(':').collect();
        let index = CAPPED_REGISTERS.iter().position(|(name, _)| *name == parts[0]).expect("the table is valid");
        let [shift, most] = [parts[1], parts[2]].map(|number| number.parse::<u64>().expect("the table is valid"));
        let lowest = most.min(caps[index] >> shift & 15);
        caps[index] = caps[index] & !(15 << shift) | lowest << shift;
    }
    caps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_cap_of_a_field_stands() {
        let named = |name: &str| CAPABILITIES.arm64.iter().find(|capability| capability.name == name).unwrap();
        assert_eq!(id_caps(&[named("sha512")])[2] & 0xfffff, 0xf1fff);
        assert_eq!(id_caps(&[named("sha2"), named("sha512")])[2] & 0xfffff, 0xf0fff);
    }

    #[test]
    fn the_table_names_only_features_and_registers_that_there_are() {
        let all: Vec<_> = CAPABILITIES.armv7.iter().chain(&CAPABILITIES.arm64).collect();
        for need in all.iter().flat_map(|capability| &capability.needs).flat_map(|needs| needs.split(' ')) {
            assert!(need == ID_REGISTERS || crate::model::all_cpu_features().contains(need), "{need}");
        }
        assert!(id_caps(&all).iter().all(|&caps| caps != u64::MAX));
    }
}
