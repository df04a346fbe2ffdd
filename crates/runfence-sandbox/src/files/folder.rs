//! A run's folder on the host, and clearing those of runs that have died.
//!
//! A live run holds a lock on its folder. The kernel releases it however the process ends, so a folder that can be
//! locked is a dead run's.

use std::ffi::{CString, OsString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ring::digest::SHA256;
use runfence::{Manifest, SandboxPlan};
use rustix::fs::{AtFlags, Dir, FlockOperation, Mode, OFlags, chmodat, flock, openat, renameat, unlinkat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::changes::{self, Changes};
use super::git;
use super::view::View;
use crate::error::{Context, Error, Result};

const RECORD: &str = "run.json";
const RECORD_VERSION: u32 = 1;
/// A folder is made a moment before it is locked.
const UNLOCKED_AT_FIRST: Duration = Duration::from_secs(10);
/// A repository's cache is removed when no run has used it for this long.
const CACHE_LIFETIME: Duration = Duration::from_secs(14 * 86_400);
/// How many folders deep a removal goes at once.
const MAX_DEPTH: usize = 32;

/// What is needed to end a run, whether in its own process or in a later one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub version: u32,
    pub manifest: Manifest,
    pub home: Option<String>,
    pub project: Option<String>,
    pub started: SystemTime,
    pub views: Vec<View>,
    pub cgroups: Vec<OsString>,
}

impl Record {
    pub fn new(manifest: &Manifest, home: Option<String>, project: Option<String>) -> Self {
        let (started, manifest) = (SystemTime::now(), manifest.clone());
        Self {
            version: RECORD_VERSION,
            manifest,
            home,
            project,
            started,
            views: Vec::new(),
            cgroups: Vec::new(),
        }
    }

    /// The error says why it cannot be used.
    fn read(json: serde_json::Value) -> std::result::Result<Self, String> {
        if json["version"].as_u64().is_some_and(|version| version > RECORD_VERSION.into()) {
            return Err("a later release made them".to_owned());
        }
        serde_json::from_value(json).map_err(|cause| format!("its {RECORD} is damaged: {cause}"))
    }

    pub fn plan(&self) -> Result<SandboxPlan> {
        SandboxPlan::on_host(&self.manifest, self.home.as_deref(), self.project.as_deref())
            .map_err(|error| Error::Unusable(error.to_string()))
    }
}

/// Removed on drop, unless it holds changes that have not been saved.
#[derive(Debug)]
pub(crate) struct RunFolder {
    state: PathBuf,
    path: PathBuf,
    _lock: File,
    /// All that decides which paths are closed, as a key for caches.
    pub path_rules: String,
    /// What the user should be told.
    pub notes: Vec<String>,
    pub has_unsaved_changes: bool,
}

impl RunFolder {
    pub fn new(state: &Path, manifest: &Manifest) -> Result<Self> {
        let runs = state.join("sandboxes");
        DirBuilder::new().mode(0o700).recursive(true).create(&runs).cannot_at("make", &runs)?;
        let state = state.canonicalize().cannot_at("open", state)?;
        let made = tempfile::Builder::new().prefix("run-").rand_bytes(10).tempdir_in(state.join("sandboxes"));
        let path = made.cannot_at("make a folder in", &runs)?.keep();
        let lock = File::open(&path).cannot_at("open", &path)?;
        flock(&lock, FlockOperation::LockExclusive).cannot_at("lock", &path)?;
        let normal = serde_json::to_value(manifest).cannot("read the manifest")?;
        let lists = ["readable_paths", "writable_paths", "denied_paths"]
            .map(|key| normal["runtime"][key].to_string());
        let path_rules = format!("{} {lists:?}", env!("CARGO_PKG_VERSION"));
        Ok(Self { state, path, _lock: lock, path_rules, notes: Vec::new(), has_unsaved_changes: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    /// Unique among live runs.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The name and the path of the folder that holds the objects of the filtered repository at `git`.
    pub fn packs_for(&self, git: &Path) -> (String, PathBuf) {
        let name = git::hex(&SHA256, git.as_os_str().as_bytes());
        let path = self.path.join("git").join(&name);
        (name, path)
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        let path = self.path.join(RECORD);
        serde_json::to_vec(record)
            .map_err(io::Error::from)
            .and_then(|json| fs::write(&path, json))
            .cannot_at("write", &path)
    }

    /// Clears the folders of dead runs, and gives the changes that were saved from them.
    pub fn clear_dead_runs(&mut self) -> Vec<Changes> {
        let mut saved = Vec::new();
        for (path, lock, age) in unlocked(&self.state.join("sandboxes")) {
            let record = fs::read(path.join(RECORD))
                .ok()
                .and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
            // The record is whole before the first command starts. Without one, there is nothing to save.
            if record.is_none() && age < UNLOCKED_AT_FIRST {
                continue;
            }
            let (state, has_unsaved_changes) = (self.state.clone(), record.is_some());
            let mut dead = Self {
                state,
                path,
                _lock: lock,
                path_rules: String::new(),
                notes: Vec::new(),
                has_unsaved_changes,
            };
            let Some(record) = record else { continue };
            let record = match Record::read(record) {
                Ok(record) => record,
                Err(cause) => {
                    self.notes.push(format!("a dead run's files stay in {:?}: {cause}", dead.path));
                    continue;
                }
            };
            for cgroup in &record.cgroups {
                let _ = fs::remove_dir(cgroup);
            }
            match changes::save(&record, &mut dead, None, false) {
                Ok(changes) => saved.extend(changes.into_iter().filter(|changes| changes.patch().is_some())),
                Err(error) => self.notes.push(format!("a dead run's files stay in {:?}: {error}", dead.path)),
            }
        }
        for (path, _lock, _) in unlocked(&self.state.join("git")).filter(|(.., age)| *age > CACHE_LIFETIME) {
            let _ = remove(&path);
        }
        saved
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if !self.has_unsaved_changes {
            // The record goes first, or what is left of a removal that was cut short would be saved as changes.
            let _ = remove(&self.path.join(RECORD)).and_then(|()| remove(&self.path));
        }
    }
}

/// The folders in `parent` that nobody else has locked, each with its lock and its age.
fn unlocked(parent: &Path) -> impl Iterator<Item = (PathBuf, File, Duration)> + use<> {
    fs::read_dir(parent).into_iter().flatten().flatten().filter_map(|entry| {
        let lock = File::open(entry.path()).ok()?;
        flock(&lock, FlockOperation::NonBlockingLockExclusive).ok()?;
        let age = lock.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        Some((entry.path(), lock, age))
    })
}

/// Removes a file or a folder, if it exists. Unlike `remove_dir_all`, it copes with what a command can leave: folders
/// with no permissions, and nesting that would exhaust the stack.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        removed => return removed,
    }
    let top = OwnedFd::from(File::open(path)?);
    let mut moved = 0;
    loop {
        let before = moved;
        empty(&top, &top, 0, &mut moved)?;
        if moved == before {
            return fs::remove_dir(path);
        }
    }
}

/// Empties `folder`. What lies too deep is moved up into `top`, for the next pass.
fn empty(folder: &OwnedFd, top: &OwnedFd, depth: usize, moved: &mut u64) -> io::Result<()> {
    let names: Vec<CString> =
        Dir::read_from(folder)?.map(|entry| Ok(entry?.file_name().to_owned())).collect::<io::Result<_>>()?;
    for name in names.iter().filter(|name| ![c".", c".."].contains(&name.as_c_str())) {
        match unlinkat(folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {}
            removed => {
                removed?;
                continue;
            }
        }
        if unlinkat(folder, name, AtFlags::REMOVEDIR).is_ok() {
            continue;
        }
        chmodat(folder, name, Mode::RWXU, AtFlags::empty())?;
        if depth == MAX_DEPTH {
            *moved += 1;
            renameat(
                folder,
                name,
                top,
                format!("deep-{}", rustix::fs::statat(folder, name, AtFlags::empty())?.st_ino),
            )?;
        } else {
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            empty(&openat(folder, name, flags, Mode::empty())?, top, depth + 1, moved)?;
            unlinkat(folder, name, AtFlags::REMOVEDIR)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn golden() -> Value {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden");
        serde_json::from_slice(&fs::read(folder.join("run-1.json")).unwrap()).unwrap()
    }

    #[test]
    fn a_record_of_version_1_is_read_whole() {
        let record: Record = serde_json::from_value(golden()).unwrap();
        assert_eq!(record.plan().unwrap().working_directory(), record.views[0].inside);
        assert_eq!(serde_json::to_value(&record).unwrap(), golden());
    }

    #[test]
    fn a_damaged_record_is_not_blamed_on_a_later_release() {
        let cause = Record::read(json!({"version": 1})).unwrap_err();
        assert_eq!(cause, "its run.json is damaged: missing field `manifest`");
    }

    #[test]
    fn a_dead_run_is_cleared_unless_a_later_release_recorded_it() {
        for (version, stays) in [(1, false), (2, true)] {
            let state = tempfile::tempdir().unwrap();
            let mut live = RunFolder::new(state.path(), &Manifest::from_yaml("profile: p").unwrap()).unwrap();
            let (dead, mut record) = (state.path().join("sandboxes/run-dead"), golden());
            // Those name folders of the machine that wrote it.
            (record["views"], record["cgroups"]) = (json!([]), json!([]));
            record["version"] = version.into();
            fs::create_dir(&dead).unwrap();
            fs::write(dead.join(RECORD), record.to_string()).unwrap();
            live.clear_dead_runs();
            assert_eq!((dead.exists(), live.notes.concat().contains("a later release")), (stays, stays));
        }
    }
}
