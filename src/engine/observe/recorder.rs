//! Notes each path that one command's calls name, and what was there just before the first of them went on.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::filter::{self, Intent, Operand};
use super::inside::Inside;
use super::listener::Call;
use super::program::Program;
use crate::engine::fact::{self, Aspect, Glance, State, Viewpoint};
use crate::engine::fingerprint::FileTime;
use crate::engine::process;
use crate::engine::room::Room;
use crate::engine::scratch::{Link, Scratch};

const KERNELS_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Scripts are nested no deeper than this.
const MOST_INTERPRETERS: usize = 5;

pub(super) struct FirstLook {
    pub glance: Glance,
    pub time: FileTime,
    /// Whether a call named it from a working folder in the project, and whether one gave its whole path.
    pub was_relative: bool,
    pub was_absolute: bool,
}

/// A path as a call gave it, made absolute. A `..` stays, as it may follow a link.
struct Named {
    path: PathBuf,
    is_relative: bool,
}

pub struct Recorder {
    pub(super) viewpoint: Arc<Viewpoint>,
    room: Option<Arc<Room>>,
    /// Where the command starts.
    folder: PathBuf,
    /// The folder that holds the command's copies and temporary files, and another path that leads to it.
    pub(super) scratch: Option<PathBuf>,
    pub(super) alias: Option<PathBuf>,
    has_moved: bool,
    pub has_made_links: bool,

    pub(super) seen: HashMap<(Aspect, OsString), FirstLook>,
    /// For a command that is offered files.
    pub inside: Option<Inside>,
    /// It has made these, and so all that is below them.
    pub(super) created: HashSet<OsString>,
    /// It may have changed the contents of these.
    pub(super) written: HashSet<OsString>,
    pub(super) touched: HashSet<OsString>,

    /// Whether it may have read something unseen.
    pub is_incomplete: bool,
    /// Whether it was stopped from starting a program such as `sudo`.
    pub needs_privileges: bool,
    /// Whether a signal came while one of its calls was waiting. That call may have failed for it.
    pub was_interrupted: bool,
}

/// Without `.` parts and doubled slashes.
fn joined(folder: &Path, path: &[u8]) -> PathBuf {
    let mut whole = fact::bytes(folder).strip_suffix(b"/").unwrap_or(fact::bytes(folder)).to_vec();
    for part in path.split(|&byte| byte == b'/').filter(|part| !part.is_empty() && *part != b".") {
        whole.push(b'/');
        whole.extend_from_slice(part);
    }
    if whole.is_empty() { "/".into() } else { OsString::from_vec(whole).into() }
}

/// `Path::starts_with`, for paths that `joined` has made.
pub(super) fn is_within(path: &Path, folder: &Path) -> bool {
    fact::bytes(path).strip_prefix(fact::bytes(folder)).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
}

fn goes_up(path: &Path) -> bool {
    fact::bytes(path).split(|&byte| byte == b'/').any(|part| part == b"..")
}

/// Follows the links in as much of `path` as exists.
pub fn without_links(path: &Path) -> PathBuf {
    for above in path.ancestors() {
        if let Ok(real) = above.canonicalize()
            && let Ok(rest) = path.strip_prefix(above)
        {
            return joined(&real, fact::bytes(rest));
        }
    }
    path.into()
}

impl Recorder {
    /// `folder` has no links in it.
    pub fn new(viewpoint: &Arc<Viewpoint>, folder: &Path) -> Self {
        Self {
            viewpoint: viewpoint.clone(),
            room: None,
            folder: joined(Path::new("/"), fact::bytes(folder)),
            scratch: None,
            alias: None,
            has_moved: false,
            has_made_links: false,
            seen: HashMap::default(),
            inside: None,
            created: HashSet::default(),
            written: HashSet::default(),
            touched: HashSet::default(),
            is_incomplete: false,
            needs_privileges: false,
            was_interrupted: false,
        }
    }

    pub fn with_scratch(
        self,
        scratch: &Scratch,
        link: Option<&Link>,
        room: &Arc<Room>,
        inside: Option<Inside>,
    ) -> Self {
        let alias = link.and_then(|link| Some(link.outer.parent()?.into()));
        let has_made_links = scratch.may_have_links;
        Self {
            scratch: Some(scratch.temporary().into()),
            alias,
            room: Some(room.clone()),
            inside,
            has_made_links,
            ..self
        }
    }

    /// Says whether the call may go on.
    pub(super) fn note(&mut self, call: &Call) -> bool {
        let was_refused = self.needs_privileges;
        for &operand in filter::operands(call.number()) {
            if let Err(error) = self.note_operand(call, operand) {
                // With any other, the process has gone or the call fails by itself.
                self.is_incomplete |= matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS));
            }
        }
        was_refused || !self.needs_privileges
    }

    fn note_operand(&mut self, call: &Call, operand: Operand) -> io::Result<()> {
        let flags = match operand.intent {
            Intent::Open { flags } | Intent::Stat { flags } => call.argument(flags) as i32,
            Intent::OpenHow { how } => {
                let mut flags = [0; 8];
                call.read(call.argument(how), &mut flags)?;
                u64::from_ne_bytes(flags) as i32
            }
            _ => 0,
        };
        let is_open = matches!(operand.intent, Intent::Open { .. } | Intent::OpenHow { .. });
        let may_free_room = matches!(operand.intent, Intent::Release | Intent::Remove | Intent::Replace);
        if let Some(room) = &self.room
            && (may_free_room || (is_open && flags & libc::O_TRUNC != 0))
        {
            room.look();
        }
        if operand.intent == Intent::Release {
            return Ok(());
        }

        let Some(named) = self.name(call, operand)? else { return Ok(()) };
        self.note_inside(&named.path, operand.intent, call.thread());
        match operand.intent {
            Intent::Open { .. } | Intent::OpenHow { .. } => self.open(&named, flags),
            Intent::Stat { .. } if flags & libc::AT_SYMLINK_NOFOLLOW == 0 => self.see(Aspect::Contents, &named),
            Intent::Stat { .. } | Intent::ReadWithoutFollowing => {
                self.see(Aspect::Link, &named);
                self.see(Aspect::Contents, &named);
            }
            Intent::Read => self.see(Aspect::Contents, &named),
            Intent::ReadLink => self.see(Aspect::Link, &named),
            Intent::List => self.see(Aspect::Entries, &named),
            Intent::Execute => self.execute(call, named)?,
            Intent::Enter => {
                self.has_moved |= named.path != self.folder;
                self.see(Aspect::Contents, &named);
                self.pin(&named);
            }
            Intent::Create | Intent::CreateLink => {
                self.has_made_links |= operand.intent == Intent::CreateLink;
                self.create(&named);
            }
            Intent::Replace => self.mark(&named, |recorder| &mut recorder.created),
            Intent::Remove => self.remove(&named),
            Intent::Touch => {
                self.see(Aspect::Contents, &named);
                self.mark(&named, |recorder| &mut recorder.touched);
            }
            Intent::Release => {}
        }
        Ok(())
    }

    fn note_inside(&mut self, path: &Path, intent: Intent, thread: u32) {
        let (Some(inside), Some(scratch)) = (&mut self.inside, &self.scratch) else { return };
        // In the folder of the other way there lies just the link.
        let by_alias = self.alias.as_ref().and_then(|alias| path.strip_prefix(alias.join(Link::NAME)).ok());
        if let Some(rest) = by_alias.or_else(|| path.strip_prefix(scratch).ok()) {
            inside.note(&rest.to_string_lossy(), intent, thread);
            if self.has_made_links
                && let Ok(real) = without_links(path).strip_prefix(scratch)
            {
                inside.note(&real.to_string_lossy(), intent, thread);
            }
        }
        if intent == Intent::Execute {
            inside.forget(thread);
        }
    }

    fn name(&self, call: &Call, operand: Operand) -> io::Result<Option<Named>> {
        let text = match operand.path {
            Some(index) if call.argument(index) == 0 => return Ok(None),
            Some(index) => call.text(index)?,
            None => Vec::new(),
        };
        let descriptor = operand.descriptor.map_or(libc::AT_FDCWD, |index| call.argument(index) as i32);
        self.locate(call, descriptor, &text)
    }

    fn locate(&self, call: &Call, mut descriptor: i32, mut text: &[u8]) -> io::Result<Option<Named>> {
        if let Some(rest) = text.strip_prefix(b"/proc/self/cwd") {
            (descriptor, text) = (libc::AT_FDCWD, rest);
        } else if let Some(rest) = text.strip_prefix(b"/proc/self/fd/").or(text.strip_prefix(b"/dev/fd/"))
            && let end = rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len())
            && let Ok(number) = String::from_utf8_lossy(&rest[..end]).parse()
            && (end < rest.len() || number == process::ROOT_DESCRIPTOR)
        {
            (descriptor, text) = (number, &rest[end..]);
        } else if text.starts_with(b"/") {
            return Ok(Some(Named { path: joined(Path::new("/"), text), is_relative: false }));
        }

        let looked_up = match descriptor {
            libc::AT_FDCWD if !self.has_moved => None,
            libc::AT_FDCWD => Some(std::fs::read_link(format!("/proc/{}/cwd", call.thread()))?),
            _ => Some(std::fs::read_link(format!("/proc/{}/fd/{descriptor}", call.thread()))?),
        };
        let folder = looked_up.as_ref().unwrap_or(&self.folder);
        // A pipe or a socket has no path.
        if !folder.is_absolute() {
            return Ok(None);
        }
        let is_relative = is_within(folder, &self.viewpoint.root) && is_within(&self.folder, &self.viewpoint.root);
        Ok(Some(Named { path: joined(folder, text), is_relative: is_relative && !self.is_in_scratch(folder) }))
    }

    fn is_in_scratch(&self, path: &Path) -> bool {
        self.scratch.iter().chain(&self.alias).any(|folder| is_within(path, folder))
    }

    /// The path to note, unless it is the command's own or the kernel's.
    fn outside(&mut self, named: &Named) -> Option<PathBuf> {
        let mut path = &named.path;
        let real;
        if self.is_in_scratch(path) {
            if self.has_made_links || goes_up(path) {
                real = without_links(path);
                path = &real;
            }
            if self.is_in_scratch(path) {
                return None;
            }
        }
        let is_kernels = KERNELS_FOLDERS.iter().any(|folder| is_within(path, Path::new(folder)));
        if (is_kernels && !is_within(path, &self.viewpoint.root)) || fact::is_ignored(fact::bytes(path)) {
            return None;
        }
        Some(path.clone())
    }

    fn see(&mut self, aspect: Aspect, named: &Named) {
        let Some(path) = self.outside(named) else { return };
        let viewpoint = &self.viewpoint;
        let first = self.seen.entry((aspect, path.into())).or_insert_with_key(|(_, path)| FirstLook {
            time: FileTime::now(),
            glance: viewpoint.glance(aspect, path),
            was_relative: false,
            was_absolute: false,
        });
        first.was_relative |= named.is_relative;
        first.was_absolute |= !named.is_relative;
    }

    fn mark(&mut self, named: &Named, set: fn(&mut Self) -> &mut HashSet<OsString>) {
        if let Some(path) = self.outside(named) {
            set(self).insert(path.into());
        }
    }

    /// Calls that start from a folder are noted under its real path, so that has to stay the same.
    fn pin(&mut self, named: &Named) {
        let Some(path) = self.outside(named) else { return };
        let is_folder = |first: &FirstLook| first.glance == Glance::State(State::Folder);
        if self.seen.get(&(Aspect::Contents, path.clone().into())).is_some_and(is_folder)
            && path.canonicalize().is_ok_and(|real| real.as_os_str() != path.as_os_str())
        {
            self.see(Aspect::Place, named);
        }
    }

    fn open(&mut self, named: &Named, flags: i32) {
        if flags & libc::O_TMPFILE == libc::O_TMPFILE {
            return;
        }
        if flags & libc::O_TRUNC != 0 {
            return self.mark(named, |recorder| &mut recorder.created);
        }
        if flags & libc::O_CREAT != 0 && self.outside(named).is_some_and(|path| !path.exists()) {
            return self.mark(named, |recorder| &mut recorder.created);
        }
        if flags & libc::O_ACCMODE != libc::O_RDONLY {
            self.mark(named, |recorder| &mut recorder.written);
        }
        if flags & libc::O_ACCMODE != libc::O_WRONLY {
            self.see(Aspect::Contents, named);
            self.pin(named);
        }
    }

    fn create(&mut self, named: &Named) {
        if self.outside(named).is_some_and(|path| path.symlink_metadata().is_err()) {
            self.mark(named, |recorder| &mut recorder.created);
        } else {
            self.see(Aspect::Contents, named);
        }
    }

    fn remove(&mut self, named: &Named) {
        let Some(path) = self.outside(named) else { return };
        // A temporary file of its own may have filled another disk than the cache's.
        if let Some(room) = &self.room
            && self.created.contains(path.as_os_str())
        {
            room.look_at(&path);
        }
        self.written.insert(path.into());
    }

    fn execute(&mut self, call: &Call, mut named: Named) -> io::Result<()> {
        for _ in 0..MOST_INTERPRETERS {
            self.see(Aspect::Contents, &named);
            let program = Program::at(&named.path, self.viewpoint.glance(Aspect::Contents, named.path.as_os_str()));
            self.is_incomplete |= program.has_other_calls;
            self.needs_privileges |= program.gains_privileges;
            let Some(interpreter) = program.interpreter else { break };
            let Some(next) = self.locate(call, libc::AT_FDCWD, OsStr::as_bytes(interpreter.as_os_str()))? else {
                break;
            };
            named = next;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_loses_its_dots_but_not_its_way_up() {
        for (folder, text, whole) in
            [("/", "//a/./b/", "/a/b"), ("/a", "../b", "/a/../b"), ("/a/", "", "/a"), ("/", ".", "/")]
        {
            assert_eq!(joined(Path::new(folder), text.as_bytes()).as_os_str(), whole);
        }
        assert!(is_within(Path::new("/a/b"), Path::new("/a")) && !is_within(Path::new("/ab"), Path::new("/a")));
    }
}
