//! Devices as a list, or side by side with the origin of each setting.

use anstyle::Style;
use serde_json::json;

use super::json::{merged, place};
use super::table::{self, heading, plain};
use crate::model::{Device, Key, Named, Origin, Settings, Value, units, wasm_features};

pub type Resolved<'a> = (&'a Device, Settings);

pub fn json(devices: &[Resolved]) -> serde_json::Value {
    let device = |(device, settings): &Resolved| {
        let setting = |(key, _, origin): (Key, &Value, &Origin)| {
            let (kind, written) = match origin {
                Origin::Written(place) => (if place.is_built_in() { "catalogue" } else { "manifest" }, Some(place)),
                Origin::Implied(cause) => (cause.name(), settings.place(key)),
                Origin::CommandLine => ("--set", None),
                Origin::Default => ("default", None),
            };
            (key.name(), merged(json!({ "value": settings.json(key), "origin": kind }), place(written)))
        };
        let settings: serde_json::Value = settings.iter().map(setting).collect();
        json!({ "name": device.name, "tags": device.tags, "settings": settings })
    };
    json!({ "devices": devices.iter().map(device).collect::<serde_json::Value>() })
}

fn shown(settings: &Settings, key: Key) -> String {
    match (settings.get(key), settings.wasm_features()) {
        (None, _) => "-".into(),
        (Some(Value::Features(_)), None) => "no wasm".into(),
        (Some(Value::Features(_)), Some([])) => "none".into(),
        (Some(Value::Features(_)), Some(features)) if features.len() == wasm_features().count() => "all".into(),
        (Some(Value::Features(_)), Some(features)) if features.len() > 2 => format!("{} of them", features.len()),
        (Some(value), _) => value.to_string(),
    }
}

pub fn list(devices: &[Resolved]) -> String {
    let mut rows = vec![["device", "arch", "cpu", "heap cap", "browser", "aot-only", "tags"].map(heading).to_vec()];
    for (device, settings) in devices {
        let [arch, cpu, browser, aot_only] =
            [Key::Arch, Key::Cpu, Key::Browser, Key::AotOnly].map(|key| shown(settings, key));
        let cap = units::size(settings.cap());
        rows.push([device.name.clone(), arch, cpu, cap, browser, aot_only, device.tags.join(" ")].map(plain).to_vec());
    }
    table::render(&rows, table::terminal_width())
}

pub fn side_by_side(devices: &[Resolved]) -> String {
    // Each with whether it is the same on all devices.
    let tags = devices.iter().map(|(device, _)| plain(super::inert(&device.tags.join(" "))));
    let are_tags_equal = devices.iter().all(|(device, _)| device.tags == devices[0].0.tags);
    let mut rows = vec![(are_tags_equal, [plain("tags")].into_iter().chain(tags).collect::<Vec<_>>())];
    for key in Key::all().filter(|&key| devices.iter().any(|(_, settings)| settings.get(key).is_some())) {
        let entry = |(_, settings): &Resolved| match (shown(settings, key), settings.origin(key)) {
            (value, _) if settings.get(key).is_none() => plain(value),
            (value, Origin::Default) => (format!("{value} (default)"), Style::new().dimmed()),
            (value, Origin::Implied(cause)) => plain(format!("{value} (from {cause})")),
            (value, Origin::Written(place)) if place.is_built_in() => plain(format!("{value} (catalogue)")),
            (value, Origin::Written(place)) => plain(format!("{value} ({})", super::inert(&place.to_string()))),
            (value, Origin::CommandLine) => plain(format!("{value} (--set)")),
        };
        let is_equal = devices.iter().all(|(_, settings)| settings.json(key) == devices[0].1.json(key));
        rows.push((is_equal, [plain(key)].into_iter().chain(devices.iter().map(entry)).collect()));
    }
    let names = devices.iter().map(|(device, _)| heading(&device.name));
    let section = |title: &str, wanted: bool| {
        let head: Vec<_> =
            [heading(if devices.len() > 1 { title } else { "" })].into_iter().chain(names.clone()).collect();
        let own: Vec<_> = rows.iter().filter(|(is_equal, _)| *is_equal == wanted).map(|(_, row)| row.clone()).collect();
        (!own.is_empty()).then(|| table::render(&[vec![head], own].concat(), table::terminal_width()))
    };
    [section("different", false), section("the same", true)].into_iter().flatten().collect::<Vec<_>>().join("\n")
}
