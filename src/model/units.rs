//! Sizes, durations and percentages, as people write and read them.

use std::time::Duration;

use super::{Findings, mistake};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const WASM_PAGE: u64 = 64 * KIB;

pub const LARGEST_SIZE: u64 = 1024 * GIB;
const LONGEST_DURATION: Duration = Duration::from_secs(24 * 60 * 60);

/// Splits "1.5 MB" into 1.5 and "mb".
fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let number_end = text.find(|c| !matches!(c, '0'..='9' | '.' | '_')).unwrap_or(text.len());
    let (number, unit) = text.split_at(number_end);
    Some((number.replace('_', "").parse().ok()?, unit.trim_start().to_lowercase()))
}

pub fn parse_size(text: &str) -> Result<u64, Findings> {
    let bytes = quantity(text).and_then(|(number, unit)| match unit.as_str() {
        "" | "b" if number.fract() == 0.0 => Some(number),
        "k" | "kb" | "ki" | "kib" => Some(number * KIB as f64),
        "m" | "mb" | "mi" | "mib" => Some(number * MIB as f64),
        "g" | "gb" | "gi" | "gib" => Some(number * GIB as f64),
        _ => None,
    });
    match bytes {
        Some(bytes) if (1.0..=LARGEST_SIZE as f64).contains(&bytes) => Ok(bytes as u64),
        Some(_) => Err(mistake(format!("`{text}` is out of range"), "a size is from 1 byte to 1024GiB")),
        None => Err(mistake(format!("`{text}` is not a size"), r#"write one like "64MiB", or a number of bytes"#)),
    }
}

pub fn parse_size_or_zero(text: &str) -> Result<u64, Findings> {
    if text.trim() == "0" { Ok(0) } else { parse_size(text) }
}

pub fn parse_count(text: &str) -> Result<u64, Findings> {
    let count = text.replace('_', "").parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| mistake(format!("`{text}` is not a count"), "write a whole number from 1, like 5_000_000"))
}

pub fn parse_duration(text: &str) -> Result<Duration, Findings> {
    let seconds = quantity(text).and_then(|(number, unit)| match unit.as_str() {
        "ms" => Some(number / 1000.0),
        "s" | "sec" => Some(number),
        "m" | "min" => Some(number * 60.0),
        "h" => Some(number * 3600.0),
        _ => None,
    });
    match seconds {
        Some(seconds) if (0.001..=LONGEST_DURATION.as_secs_f64()).contains(&seconds) => {
            Ok(Duration::from_secs_f64(seconds))
        }
        Some(_) => Err(mistake(format!("`{text}` is out of range"), "a duration is from 1ms to 24h")),
        None => Err(mistake(format!("`{text}` is not a duration"), r#"write one like "500ms", "90s" or "2m""#)),
    }
}

pub fn parse_percent(text: &str) -> Result<u32, Findings> {
    match quantity(text) {
        Some((number, unit)) if unit == "%" && number.fract() == 0.0 && number <= 1000.0 => Ok(number as u32),
        _ => Err(mistake(format!("`{text}` is not a whole percentage"), r#"write one from "0%" to "1000%""#)),
    }
}

/// Exact, so that it can be pasted into a manifest.
pub fn size(bytes: u64) -> String {
    let unit = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")].into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit));
    match unit {
        Some((unit, name)) if bytes > 0 => format!("{}{name}", bytes / unit),
        _ => format!("{bytes}B"),
    }
}

/// Rounded, for a measurement.
pub fn rough_size(bytes: u64) -> String {
    match [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")].into_iter().find(|&(unit, _)| bytes >= unit) {
        Some((unit, name)) => format!("{:.1}{name}", bytes as f64 / unit as f64),
        None => format!("{bytes}B"),
    }
}

/// Rounded, like "12.5M".
pub fn rough_count(count: u64) -> String {
    match [(1_000_000_000, "G"), (1_000_000, "M"), (1000, "k")].into_iter().find(|&(unit, _)| count >= unit) {
        Some((unit, name)) => format!("{:.1}{name}", count as f64 / unit as f64),
        None => count.to_string(),
    }
}

pub fn duration(time: Duration) -> String {
    match time.as_millis() {
        millis if millis % 60_000 == 0 => format!("{}m", millis / 60_000),
        millis if millis % 1000 == 0 => format!("{}s", millis / 1000),
        millis => format!("{millis}ms"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024_in_any_spelling() {
        for text in ["64MiB", "64 MB", "64m", "65536kb", "67_108_864", "0.0625G", " 64 mib "] {
            assert_eq!(parse_size(text).unwrap(), 64 * MIB, "{text}");
        }
        for text in ["", "MiB", "-1", "0", "1.5", "1,5M", "64 Mbit", "1e9", "99999999999999999999GiB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_printed_reads_back() {
        for bytes in [1, 1000, KIB, 3 * MIB + KIB, 5 * GIB] {
            assert_eq!(parse_size(&size(bytes)).unwrap(), bytes);
        }
        for time in [1, 1500, 90_000, 120_000].map(Duration::from_millis) {
            assert_eq!(parse_duration(&duration(time)).unwrap(), time);
        }
        assert!(parse_duration("90").is_err());
    }
}
