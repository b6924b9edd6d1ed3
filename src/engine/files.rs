//! Files outside the store, as one build sees them. A fingerprint only ever saves hashing a file again.
//!
//! Whatever a build's result depends on is looked at through here, so that it ends up in the build's snapshot.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};

use super::answers::Answers;
use super::codec::Bytes;
use super::fact::{Aspect, Fact, Glance, LIBRARY_CACHE, State, Viewpoint, bytes};
use super::fingerprint::{FileTime, Fingerprint};
use super::hashes::{Entry, HashCache};
use super::observe::{Before, Observer, Sighting};
use super::outcome::Blob;
use super::watch::Folders;
use super::{Digest, FilePath, Locations};

/// The usual output folder. Commands see generated files below it wherever those are published, so keys stay the same.
pub const OUT: &str = "out";
/// A look this recent stands in for another. An edit since then is one that came too late for this build.
const RECENT: Duration = Duration::from_secs(1);

/// A folder's entries, and whether each is a folder itself.
pub type Listing = Arc<HashMap<String, bool>>;

/// A relative path is the project's.
pub struct Files {
    pub(super) viewpoint: Arc<Viewpoint>,
    pub(super) observer: Observer,
    pub(super) answers: Answers,
    /// Only for a build that is watched.
    pub(super) folders: Option<Folders>,
    project: HashCache,
    /// Compilers and their headers are the same for every project, and slow to hash.
    machine: HashCache,
    listings: Mutex<HashMap<String, Listing>>,
    /// The paths that have changed under a command, or between two entries in `states`.
    moved_states: Mutex<Vec<PathBuf>>,
    /// What this build has found at paths that are no files, and of the other aspects of any path.
    states: Mutex<HashMap<(Aspect, OsString), State>>,
    /// The digest of the paths that the loader's cache has for each file name.
    libraries: OnceLock<HashMap<OsString, State>>,
    /// Whether something has changed under this build, which then leaves no snapshot.
    is_unsettled: AtomicBool,
}

/// All that a build has looked at: files with their fingerprints, and facts about anything else.
pub(super) type Observations<'a> = (Vec<(Bytes<'a>, Option<Fingerprint>)>, Vec<Fact>);

impl Files {
    pub(super) fn open(locations: &Locations) -> io::Result<Self> {
        Ok(Self {
            viewpoint: Arc::new(Viewpoint::open(&locations.root, &locations.out)?),
            observer: Observer::default(),
            answers: Answers::new(locations),
            folders: None,
            project: HashCache::load(locations.state().join("hashes")),
            machine: HashCache::load(locations.store().root.join("hashes")),
            listings: Mutex::default(),
            moved_states: Mutex::default(),
            states: Mutex::default(),
            libraries: OnceLock::new(),
            is_unsettled: AtomicBool::new(false),
        })
    }

    /// Why commands cannot be observed here, if one has had to run without.
    pub fn obstacle_to_observing(&self) -> Option<String> {
        self.observer.obstacle()
    }

    pub fn root(&self) -> &Path {
        &self.viewpoint.root
    }

    pub fn out(&self) -> &FilePath {
        &self.viewpoint.out
    }

    /// Whether it is the output folder or the usual one, or is in either.
    pub fn is_output(&self, path: &str) -> bool {
        self.is_within(path, self.out()) || (&**self.out() != OUT && self.is_within(path, OUT))
    }

    fn is_within(&self, path: &str, folder: &str) -> bool {
        // Most paths do not even hold the folder's name, and this spares making them absolute.
        let name = folder.rsplit('/').next().unwrap_or(folder);
        if !path.contains(name) {
            return false;
        }
        let root = FilePath::new(&self.root().to_string_lossy());
        Path::new(&*root.join(path)).starts_with(root.join(folder))
    }

    fn cache_for(&self, path: &Path) -> &HashCache {
        if path.is_absolute() { &self.machine } else { &self.project }
    }

    /// Looks at a file or folder. Call it before reading one by other means.
    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<Fingerprint> {
        let found = self.look(path.as_ref()).0?;
        if let Some(folders) = &self.folders
            && found.is_dir()
        {
            folders.note(path.as_ref(), self);
        }
        Ok(found)
    }

    pub fn is_file(&self, path: impl AsRef<Path>) -> bool {
        self.stat(path).is_ok_and(|found| found.is_file())
    }

    /// Checks the project's known files before they are asked for, for a core that has nothing else to do.
    pub(super) fn look_ahead(&self, is_over: &AtomicBool) {
        for (path, mut entry) in self.project.recorded() {
            if is_over.load(Ordering::Relaxed) {
                break;
            }
            let now = FileTime::now();
            if !entry.seen
                && entry.confirmed.is_none()
                && entry.fingerprint == Fingerprint::at(&self.viewpoint.handle, path).ok()
            {
                entry.confirmed = Some(now);
            }
        }
    }

    fn look(&self, path: &Path) -> (io::Result<Fingerprint>, Option<Blob>) {
        let now = FileTime::now();
        let found = Fingerprint::at(&self.viewpoint.handle, bytes(path));
        let fingerprint = found.as_ref().ok().copied();
        let reliable = fingerprint.is_none_or(|fingerprint| fingerprint.settled_by(now));
        let new = Entry::seen(fingerprint, None, reliable);

        self.cache_for(path).with_entry(bytes(path), |entry| {
            let is_same = entry.fingerprint == fingerprint;
            if is_same && entry.reliable {
                entry.seen = true;
            } else {
                let moved = entry.moved || (entry.seen && !is_same);
                *entry = Entry { reliable: reliable && !entry.seen, moved, ..new };
            }
            (found, entry.blob)
        })
    }

    /// A file's contents when this build first looked.
    pub fn blob(&self, path: &Path) -> io::Result<Blob> {
        match self.seen_blob(path) {
            Some(blob) => Ok(blob),
            None => self.current_blob(path),
        }
    }

    /// Gives a file's contents, if they are known and either this build or a recent `look_ahead` has checked the file.
    fn seen_blob(&self, path: &Path) -> Option<Blob> {
        self.cache_for(path).with_entry(bytes(path), |entry| {
            if let Some(confirmed) = entry.confirmed.take()
                && confirmed.distance(FileTime::now()) < RECENT
            {
                entry.seen = true;
            }
            if entry.seen { entry.blob } else { None }
        })
    }

    pub(super) fn current_blob(&self, path: &Path) -> io::Result<Blob> {
        let (found, known) = self.look(path);
        let found = found?;
        if let Some(blob) = known {
            return Ok(blob);
        }
        if !found.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }

        let (digest, size) = Digest::of_copy(fs::File::open(self.root().join(path))?, io::sink())?;
        let blob = Blob { digest, size, executable: found.is_executable() };

        self.cache_for(path).mark(bytes(path));
        self.cache_for(path).with_entry(bytes(path), |entry| {
            if entry.fingerprint == Some(found) {
                entry.blob = Some(blob);
            }
        });
        Ok(blob)
    }

    /// The digest of a file that may not be there.
    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.blob(path).ok().map(|blob| blob.digest)
    }

    pub(super) fn holds(&self, fact: &Fact) -> bool {
        self.state(fact.aspect, &fact.path) == fact.state
    }

    /// As it was when this build first looked.
    pub(super) fn state(&self, aspect: Aspect, path: &OsStr) -> State {
        if aspect == Aspect::Library {
            return self.libraries().get(path).copied().unwrap_or(State::Missing);
        }
        if aspect == Aspect::Contents
            && let Some(blob) = self.seen_blob(path.as_ref())
        {
            return blob.into();
        }
        if let Some(&known) = self.states.lock().unwrap().get(&(aspect, path.into())) {
            return known;
        }
        self.current_state(aspect, path).0
    }

    /// Looks again, even if this build has done so before.
    fn current_state(&self, aspect: Aspect, path: &OsStr) -> (State, Glance) {
        let glance = self.viewpoint.glance(aspect, path);
        let Glance::State(state) = glance else {
            if let Some(blob) = self.blob_with(path.as_ref(), glance) {
                return (blob.into(), glance);
            }
            // The second glance shows a change that came while the file was being hashed.
            let state = self.current_blob(path.as_ref()).map_or(State::Present, State::from);
            return (state, self.viewpoint.glance(aspect, path));
        };
        if self.states.lock().unwrap().insert((aspect, path.into()), state).is_some_and(|known| known != state) {
            self.moved_states.lock().unwrap().push(path.into());
            self.unsettle();
        }
        (state, glance)
    }

    /// A file's contents, if this build has found them with the fingerprint that it has now.
    fn blob_with(&self, path: &Path, now: Glance) -> Option<Blob> {
        self.cache_for(path).with_entry(bytes(path), |entry| {
            let is_same = entry.seen && entry.reliable && entry.fingerprint.map(Glance::File) == Some(now);
            if is_same { entry.blob } else { None }
        })
    }

    fn libraries(&self) -> &HashMap<OsString, State> {
        self.libraries.get_or_init(|| {
            let cache = self.stat(LIBRARY_CACHE).and_then(|_| fs::read(LIBRARY_CACHE)).unwrap_or_default();
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            // Its strings are the libraries' paths, and each name that the loader asks for is the end of one.
            for path in cache.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/")) {
                if let Some(name) = Path::new(OsStr::from_bytes(path)).file_name() {
                    by_name.entry(name.to_owned()).or_default().push(path);
                }
            }
            let state_of = |mut paths: Vec<_>| {
                paths.sort();
                State::Text(Digest::of_value(&paths))
            };
            by_name.into_iter().map(|(name, paths)| (name, state_of(paths))).collect()
        })
    }

    /// The facts behind what a command has read. Nothing, if one of them may have changed since it `started`.
    pub(super) fn confirm(&self, sightings: Vec<Sighting>, started: FileTime) -> Option<Vec<Fact>> {
        let mut facts = Vec::with_capacity(sightings.len());
        let mut is_steady = true;
        for Sighting { aspect, path, before } in sightings {
            if aspect == Aspect::Library {
                facts.push(Fact { state: self.state(aspect, &path), aspect, path });
                continue;
            }
            let (state, now) = self.current_state(aspect, &path);
            if matches!(before, Before::Seen(then, _) if then != now) {
                self.moved_states.lock().unwrap().push(path.clone().into());
            }
            is_steady &= match before {
                Before::Seen(Glance::File(then), time) => now == Glance::File(then) && then.settled_by(time),
                Before::Seen(then, _) => now == then,
                Before::Unseen => state == State::Folder || !self.written_since(path.as_ref(), started),
                Before::Known(then) => {
                    state == then
                        && (!matches!(state, State::File { .. }) || !self.written_since(path.as_ref(), started))
                }
                Before::Anything => true,
            };

            facts.push(Fact { aspect, path, state });
        }
        if !is_steady {
            self.unsettle();
            return None;
        }
        facts.sort_by(|a, b| (&a.path, a.aspect).cmp(&(&b.path, b.aspect)));
        facts.dedup();
        Some(facts)
    }

    fn unsettle(&self) {
        self.is_unsettled.store(true, Ordering::Relaxed);
    }

    /// Empty, for a folder that is not there.
    pub fn list(&self, folder: &str) -> Listing {
        let mut listings = self.listings.lock().unwrap();
        if let Some(known) = listings.get(folder) {
            return known.clone();
        }
        let listing = Arc::new(self.read_folder(folder).unwrap_or_default());
        listings.insert(folder.into(), listing.clone());
        listing
    }

    fn read_folder(&self, folder: &str) -> io::Result<HashMap<String, bool>> {
        self.stat(folder)?;

        let mut listing = HashMap::new();
        for entry in fs::read_dir(self.root().join(folder))?.flatten() {
            if let Ok(kind) = entry.file_type()
                && let Ok(name) = entry.file_name().into_string()
            {
                let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
                listing.insert(name, is_folder);
            }
        }
        Ok(listing)
    }

    /// A link on the way to it that is pointed elsewhere counts too.
    fn written_since(&self, path: &Path, time: FileTime) -> bool {
        let links = path.ancestors().filter_map(|part| Fingerprint::of_link(&self.viewpoint.handle, bytes(part)));
        links.chain(Fingerprint::at(&self.viewpoint.handle, bytes(path))).any(|found| !found.settled_by(time))
    }

    /// Takes note of a file or folder that this build has just written.
    pub(super) fn wrote(&self, path: &Path, file: &fs::File, blob: Option<Blob>) {
        let fingerprint = Fingerprint::seal(file).ok();
        let new = Entry::seen(fingerprint, blob, fingerprint.is_some());
        self.cache_for(path).mark(bytes(path));
        self.cache_for(path).with_entry(bytes(path), |entry| *entry = new);
    }

    /// What `wrote` was told of a file or folder that is unchanged since.
    pub(super) fn recall(&self, path: &Path) -> Option<Blob> {
        self.look(path).1
    }

    /// Whether a file is as it was when this build first looked.
    pub(super) fn is_steady(&self, path: &Path) -> bool {
        // Looking again is what sets `moved`.
        let _ = self.look(path);
        self.cache_for(path).with_entry(bytes(path), |entry| !entry.moved)
    }

    /// The paths that have been seen to change during this build.
    pub(super) fn moved(&self) -> Vec<PathBuf> {
        let mut paths = self.moved_states.lock().unwrap().clone();
        for cache in [&self.project, &self.machine] {
            let entries = cache.entries();
            let moved = entries.iter().filter(|(_, entry)| entry.moved);
            paths.extend(moved.map(|(path, _)| PathBuf::from(OsStr::from_bytes(path))));
        }
        paths
    }

    /// Makes every file be looked at again, after something is known to have changed them.
    pub fn forget(&self) {
        self.unsettle();
        self.states.lock().unwrap().clear();
        self.moved_states.lock().unwrap().clear();
        self.listings.lock().unwrap().clear();
        for cache in [&self.project, &self.machine] {
            cache.change_all(|entry| *entry = Entry { seen: false, confirmed: None, ..*entry });
        }
    }

    /// Calls `use_them` with all that this build looked at, and with whether any later change to that is sure to show.
    pub(super) fn with_observations<T>(&self, use_them: impl FnOnce(Observations, bool) -> T) -> T {
        let (project, machine) = (self.project.entries(), self.machine.entries());
        let mut is_reliable = !self.is_unsettled.load(Ordering::Relaxed);
        let mut fingerprints = Vec::with_capacity(project.len() + machine.len());
        for (path, entry) in project.iter().chain(machine.iter()).filter(|(_, entry)| entry.seen) {
            is_reliable &= entry.reliable;
            fingerprints.push((Bytes(path), entry.fingerprint));
        }
        let states = self.states.lock().unwrap();
        let facts = states.iter().map(|((aspect, path), &state)| Fact { aspect: *aspect, path: path.clone(), state });
        use_them((fingerprints, facts.collect()), is_reliable)
    }

    /// Failing to save costs only time, so it is not reported.
    pub fn save_machine(&self) {
        self.machine.save(&self.viewpoint);
        self.answers.save();
    }

    pub(super) fn save_project(&self) {
        self.project.save(&self.viewpoint);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewrites_within_one_tick_of_the_clock_are_seen() {
        let folder = tempfile::tempdir().unwrap();
        let locations = Locations {
            root: folder.path().into(),
            out: FilePath::new(OUT),
            cache: folder.path().join("cache"),
            cache_cap: 0,
        };
        for round in 100..400 {
            let text = round.to_string();
            fs::write(folder.path().join("file"), &text).unwrap();
            let files = locations.files().unwrap();
            assert_eq!(files.digest("file".as_ref()), Some(Digest::of_bytes(text.as_bytes())));
            files.save_project();
        }
    }
}
