//! A tree of files, in a folder, a zip or a gzipped tar. Each reader takes the entries that are its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use zip::{CompressionMethod, ZipArchive};

use super::{archive, elf, macho};
use crate::engine::FilePath;
use crate::model::units::{self, GIB};

pub const LARGEST_FILE: u64 = 2 * GIB;
const LARGEST_UNPACKED: u64 = 8 * GIB;
/// These have to hold code, whatever their first bytes say.
const ENDINGS_OF_CODE: [&str; 4] = ["so", "a", "dylib", "wasm"];

/// What a file is, by its first bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Format {
    Elf,
    MachO,
    Archive,
    Wasm,
    Zip,
    Other,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Self {
        if bytes.starts_with(elf::MAGIC) {
            Self::Elf
        } else if macho::is_thin(bytes) || macho::is_fat(bytes) {
            Self::MachO
        } else if archive::is_archive(bytes) {
            Self::Archive
        } else if bytes.starts_with(b"\0asm") {
            Self::Wasm
        } else if bytes.starts_with(b"PK") {
            Self::Zip
        } else {
            Self::Other
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub path: FilePath,
    pub format: Format,
    /// Where its bytes lie in a zip, if they are not compressed.
    pub stored_at: Option<u64>,
    size: u64,
    index: usize,
    is_taken: bool,
}

impl Entry {
    pub fn holds_code(&self) -> bool {
        !matches!(self.format, Format::Zip | Format::Other) || ENDINGS_OF_CODE.contains(&self.path.extension())
    }
}

enum Source {
    Folder(Vec<PathBuf>),
    Zip(ZipArchive<Cursor<Vec<u8>>>),
    Unpacked(Vec<Vec<u8>>),
}

pub struct Package {
    pub name: String,
    /// For a folder, its own name, even if it was given as `.`.
    pub file_name: FilePath,
    /// By path.
    entries: Vec<Entry>,
    source: Source,
    unpacked: u64,
}

fn first_bytes(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(8).read_to_end(&mut start)?;
    Ok(start)
}

/// Unity keeps each file as `ID/asset`, and its name in the first line of `ID/pathname`.
fn by_unitys_names(mut files: BTreeMap<FilePath, Vec<u8>>) -> BTreeMap<FilePath, Vec<u8>> {
    let names: Vec<_> = files.extract_if(.., |path, _| path.file_name() == "pathname").collect();
    let named = |(path, name): (FilePath, Vec<u8>)| {
        let contents = files.remove(&path.parent().join("asset"))?;
        Some((FilePath::new(String::from_utf8_lossy(&name).lines().next()?), contents))
    };
    names.into_iter().filter_map(named).collect()
}

impl Package {
    pub fn from_zip(name: &str, file_name: &str, bytes: Vec<u8>) -> Result<Self> {
        let mut zip = ZipArchive::new(Cursor::new(bytes))?;
        ensure!(zip.len() <= archive::MOST_MEMBERS, "it has over {} members", archive::MOST_MEMBERS);

        let mut entries = Vec::new();
        for index in 0..zip.len() {
            let raw = zip.by_index_raw(index)?;
            let path = FilePath::new(&String::from_utf8_lossy(raw.name_raw()).replace('\\', "/"));
            // A Mac adds a file with such a name for each one's attributes.
            if raw.is_dir() || raw.is_symlink() || path.file_name().starts_with("._") {
                continue;
            }
            ensure!(!raw.encrypted(), "it is encrypted; unpack it with its password first");
            let stored_at = if raw.compression() == CompressionMethod::Stored { raw.data_start() } else { None };
            let size = raw.size();
            drop(raw);

            let start = zip.by_index(index).map_err(std::io::Error::from).and_then(first_bytes);
            let format = match start {
                Ok(start) => Format::of(&start),
                Err(error) => bail!("its member {path} cannot be read: {error}"),
            };
            entries.push(Entry { path, format, stored_at, size, index, is_taken: false });
        }
        Self::new(name, file_name, entries, Source::Zip(zip))
    }

    /// Whether a file has the name of one of Unity's or npm's packages.
    pub fn is_tarball(path: &FilePath) -> bool {
        [".tgz", ".tar.gz", ".unitypackage"].iter().any(|ending| path.ends_with(ending))
    }

    pub fn from_tarball(name: &str, file_name: &str, bytes: &[u8]) -> Result<Self> {
        let mut files = BTreeMap::new();
        let mut total: u64 = 0;
        for member in tar::Archive::new(flate2::read::MultiGzDecoder::new(bytes)).entries()? {
            let mut member = member?;
            total = total.saturating_add(member.size());
            ensure!(total <= LARGEST_FILE, "it unpacks to over {}", units::size(LARGEST_FILE));
            ensure!(files.len() < archive::MOST_MEMBERS, "it has over {} members", archive::MOST_MEMBERS);
            if member.header().entry_type().is_file() {
                let mut contents = Vec::new();
                member.read_to_end(&mut contents)?;
                files.insert(FilePath::new(&String::from_utf8_lossy(&member.path_bytes())), contents);
            }
        }
        if file_name.ends_with(".unitypackage") {
            files = by_unitys_names(files);
        }

        let entry = |(index, (path, contents)): (usize, (&FilePath, &Vec<u8>))| Entry {
            path: path.clone(),
            format: Format::of(&contents[..contents.len().min(8)]),
            stored_at: None,
            size: contents.len() as u64,
            index,
            is_taken: false,
        };
        let entries = files.iter().enumerate().map(entry).collect();
        Self::new(name, file_name, entries, Source::Unpacked(files.into_values().collect()))
    }

    /// Leaves hidden files out.
    pub fn from_folder(name: &str, root: &Path) -> Result<Self> {
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        let (mut entries, mut paths) = (Vec::new(), Vec::new());
        for found in walkdir::WalkDir::new(root).into_iter().filter_entry(is_shown) {
            let own = found?.into_path();
            if !own.is_file() {
                continue;
            }
            ensure!(entries.len() < archive::MOST_MEMBERS, "it has over {} files", archive::MOST_MEMBERS);
            let path = FilePath::new(&own.strip_prefix(root)?.to_string_lossy());
            let format = match fs::File::open(&own).and_then(first_bytes) {
                Ok(start) => Format::of(&start),
                Err(error) => bail!("{path} cannot be read: {error}"),
            };
            let size = own.metadata()?.len();
            entries.push(Entry { path, format, stored_at: None, size, index: paths.len(), is_taken: false });
            paths.push(own);
        }
        let file_name = root.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self::new(name.trim_end_matches('/'), &file_name, entries, Source::Folder(paths))
    }

    fn new(name: &str, file_name: &str, mut entries: Vec<Entry>, source: Source) -> Result<Self> {
        let sizes = entries.iter().filter(|entry| entry.holds_code()).map(|entry| entry.size);
        let total = sizes.fold(0, u64::saturating_add);
        ensure!(total <= LARGEST_UNPACKED, "its libraries unpack to over {}", units::size(LARGEST_UNPACKED));
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self { name: name.into(), file_name: FilePath::new(file_name), entries, source, unpacked: 0 })
    }

    pub fn is_zip(&self) -> bool {
        matches!(self.source, Source::Zip(_))
    }

    /// Those that are taken too.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn find(&self, path: &FilePath) -> Option<Entry> {
        let index = self.entries.binary_search_by(|entry| entry.path.cmp(path)).ok()?;
        Some(self.entries[index].clone())
    }

    /// Gives the wanted ones that nobody has taken yet.
    pub fn take(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let mut taken = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_taken && is_wanted(entry)) {
            entry.is_taken = true;
            taken.push(entry.clone());
        }
        taken
    }

    /// Leaves nothing for other readers.
    pub fn take_all(&mut self) {
        for entry in &mut self.entries {
            entry.is_taken = true;
        }
    }

    /// Like `app.apk(lib/x86/liba.so)`, or a path.
    pub fn name_of(&self, path: &FilePath) -> String {
        match self.source {
            _ if &**path == "." => self.name.clone(),
            Source::Folder(_) => format!("{}/{path}", self.name),
            Source::Zip(_) | Source::Unpacked(_) => format!("{}({path})", self.name),
        }
    }

    pub fn read(&mut self, entry: &Entry) -> Result<Vec<u8>> {
        ensure!(entry.size <= LARGEST_FILE, "it is larger than {}", units::size(LARGEST_FILE));
        self.unpacked += entry.size;
        ensure!(self.unpacked <= LARGEST_UNPACKED, "its package unpacks to over {}", units::size(LARGEST_UNPACKED));

        let mut bytes = Vec::new();
        // One byte more makes a zip compare its checksum.
        match &mut self.source {
            Source::Folder(paths) => {
                fs::File::open(&paths[entry.index])?.take(entry.size + 1).read_to_end(&mut bytes)?
            }
            Source::Zip(zip) => zip.by_index(entry.index)?.take(entry.size + 1).read_to_end(&mut bytes)?,
            Source::Unpacked(files) => files[entry.index].as_slice().read_to_end(&mut bytes)?,
        };
        ensure!(bytes.len() as u64 == entry.size, "it does not have the size that is stated for it");
        Ok(bytes)
    }

    /// For a wheel, the last part of its name, like `android_24_arm64_v8a`, in its parts.
    pub fn wheel_tag(&self) -> Vec<&str> {
        let tag = self.file_name.strip_suffix(".whl").and_then(|stem| stem.rsplit('-').next());
        tag.map(|tag| tag.split('_').collect()).unwrap_or_default()
    }
}
