//! The files in which the engine keeps its records: a version, a checksum, then the value.
//!
//! Records only save work. One that is cut short, damaged or of another version reads as absent. So they are written in
//! place, with no temporary file and no sync: a crash or a second writer can only make one absent.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use super::{Digest, create_folders};

const HEADER: &[u8] = b"handheld 1\n";
const BODY: usize = HEADER.len() + size_of::<Digest>();

/// A record whose checksum holds.
pub struct Record(Vec<u8>);

impl Record {
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (checksum, body) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
        if checksum == Digest::of_bytes(body).bytes() { Some(Self(bytes)) } else { None }
    }

    fn body(&self) -> &[u8] {
        self.0.get(BODY..).unwrap_or_default()
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        postcard::from_bytes(self.body()).ok()
    }
}

/// Bytes that are written in one piece. They read back as a `&[u8]`.
#[derive(Clone, Copy, Deserialize)]
pub struct Bytes<'a>(pub &'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

pub fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    append(Vec::with_capacity(256), value)
}

pub fn append(bytes: Vec<u8>, value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("records are plain data")
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    Record::read(path)?.decode()
}

/// Returns the file's size.
pub fn save(path: &Path, value: &impl Serialize) -> io::Result<u64> {
    let mut bytes = append([HEADER, &[0; size_of::<Digest>()]].concat(), value);
    let checksum = Digest::of_bytes(&bytes[BODY..]);
    bytes[HEADER.len()..BODY].copy_from_slice(checksum.bytes());
    replace(path, 0o666)?.write_all(&bytes)?;
    Ok(bytes.len() as u64)
}

/// Creates a file, and the folders above it. An old one is removed and not truncated: ext4 would flush it to disk.
pub fn replace(path: &Path, mode: u32) -> io::Result<fs::File> {
    use std::os::unix::fs::OpenOptionsExt;
    let create = || fs::File::options().write(true).create_new(true).mode(mode).open(path);
    match create() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path)?;
            create()
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create_folders(path.parent().unwrap_or(path))?;
            create()
        }
        created => created,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_record_reads_as_absent() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/record");
        save(&path, &"value").unwrap();
        assert_eq!(load::<String>(&path).as_deref(), Some("value"));
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(load::<String>(&path), None);
            }
        }
    }
}
