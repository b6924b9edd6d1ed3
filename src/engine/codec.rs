//! The files in which the engine keeps its records: a version, a checksum, then the value.
//!
//! Records only save work. One that is cut short, damaged or of another version reads as absent.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Digest;

const HEADER: &[u8] = b"handheld 1\n";

pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = std::fs::read(path).ok()?;
    let (checksum, body): (Digest, _) = postcard::take_from_bytes(bytes.strip_prefix(HEADER)?).ok()?;
    (checksum == Digest::of_bytes(body)).then(|| postcard::from_bytes(body).ok())?
}

/// Replaces the file atomically.
pub fn save(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    let checksum = postcard::to_stdvec(&Digest::of_bytes(&body)).map_err(io::Error::other)?;
    let folder = path.parent().expect("records are kept in a folder");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[HEADER, &checksum, &body].concat())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_record_reads_as_absent() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        save(&path, &"value").unwrap();
        assert_eq!(load::<String>(&path).as_deref(), Some("value"));
        let whole = std::fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!(load::<String>(&path), None);
            }
        }
    }
}
