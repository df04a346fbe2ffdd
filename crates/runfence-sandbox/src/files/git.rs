//! A repository for the sandbox: the project's branches, history and index, without closed files' contents.
//!
//! The real `.git` is never shown. Its configuration may hold passwords, and its objects hold all that was ever staged.
//! Instead, the objects that branches, tags and the index reach are packed anew, less the blobs of closed paths. An
//! empty blob stands in for each of those, so commits keep their ids and `git log -p` works. In the index, closed paths
//! are marked skip-worktree, so their absence is no change, and a sparse checkout keeps git from making them.
//!
//! The result is cached, and extended when the repository changes. While it does not, no git process is started.
//!
//! Git runs here only in a folder that this module wrote. It reads no configuration, hooks or attributes of the
//! project's, the user's or the sandbox's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use data_encoding::HEXLOWER;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use ring::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use runfence::SandboxPlan;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

use super::folder::{RunFolder, remove};
use super::view::copy_file;
use super::{inside, stamp};

/// Where the sandbox sees the run's folder of packs.
pub(crate) const PACKS: &str = "/run/runfence/git";
/// The list of tracked paths, which is kept beside the packs, where commands cannot change it.
const TRACKED: &str = "tracked";
/// The time on each file of a filtered `.git` but the index. One with another time was written by a command.
pub(super) const UNTOUCHED: Duration = Duration::from_secs(946_684_800);
/// Past this many increments, the cache is packed anew.
const MAX_INCREMENTS: usize = 32;
const EMPTY_BLOB: &[u8] = b"blob 0\0";
/// Settings that say how to read the files, and that neither run a program nor hold a secret.
const KEPT_SETTINGS: [&str; 7] =
    ["filemode", "symlinks", "ignorecase", "autocrlf", "eol", "sparsecheckout", "sparsecheckoutcone"];
/// With the last, a file that the user has marked skip-worktree keeps the mark.
const SPARSE_SETTINGS: &str = "[core]\nsparsecheckout = true\nsparsecheckoutcone = false\n[sparse]\nexpectfilesoutsideofpatterns = true\n";

pub(super) struct Repository<'a> {
    pub plan: &'a SandboxPlan,
    /// The host's folder that holds the `.git`.
    pub tree: PathBuf,
    /// That folder in the sandbox.
    pub inside: String,
    /// What is hidden in it, whether or not the manifest closes it.
    pub hidden: BTreeSet<&'a Path>,
}

/// What a cache was made from.
#[derive(Default, Serialize, Deserialize)]
struct Cached {
    fingerprint: String,
    tips: Vec<String>,
    /// Each blob that a commit has at a closed path.
    closed: BTreeSet<String>,
    /// The paths at which a commit or the index has them.
    closed_paths: BTreeSet<Vec<u8>>,
    /// Those blobs that are not also the contents of an open file.
    withheld: BTreeSet<String>,
    increments: usize,
    hooks_path: Option<String>,
}

/// The project's own `.git`. A linked worktree has a folder of its own, and shares the rest.
struct Real {
    own: PathBuf,
    common: PathBuf,
}

impl Repository<'_> {
    /// Writes the filtered `.git` at `to`, and gives the folders from which the host's git runs hooks.
    pub fn install(&self, to: &Path, run: &RunFolder) -> io::Result<Vec<PathBuf>> {
        let real = Real::find(&self.tree)?;
        // Deepening a shallow clone adds history behind the commits that are cached.
        let shallow = fs::read(real.common.join("shallow")).ok();
        let key =
            hex(&SHA256, format!("{:?}", (&real.own, &self.inside, &run.path_rules, shallow)).as_bytes());
        let cache = run.state().join("git").join(key);
        fs::create_dir_all(&cache)?;
        let lock = File::open(&cache)?;
        flock(&lock, FlockOperation::LockExclusive)?;
        lock.set_modified(SystemTime::now())?;

        let record = cache.join("cached.json");
        let mut cached: Cached =
            fs::read(&record).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let fingerprint = self.fingerprint(&real);
        if cached.fingerprint != fingerprint {
            // With no record, a refresh that is cut short is begun again from nothing.
            remove(&record)?;
            cached = Cached { fingerprint, ..self.refresh(&real, &cache, cached)? };
            fs::write(&record, serde_json::to_vec(&cached)?)?;
        }

        let (name, packs) = run.packs_for(to);
        fs::create_dir_all(packs.join("pack"))?;
        for entry in fs::read_dir(cache.join("pack"))? {
            let entry = entry?;
            fs::hard_link(entry.path(), packs.join("pack").join(entry.file_name()))?;
        }
        fs::hard_link(cache.join(TRACKED), packs.join(TRACKED))?;
        copy_tree(&cache.join("template"), to)?;
        write_untouched(&to.join("objects/info/alternates"), format!("{PACKS}/{name}\n"))?;
        Ok([real.common.join("hooks")]
            .into_iter()
            .chain(cached.hooks_path.map(|path| self.tree.join(path)))
            .collect())
    }

    /// Says whether a path of the repository is closed. Each folder is judged once.
    fn judge(&self) -> impl FnMut(&[u8]) -> bool {
        let mut folders = HashMap::new();
        move |path| {
            let path = Path::new(OsStr::from_bytes(path));
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return true };
            let (is_hidden, must_hide) = folders.entry(folder.as_os_str().to_owned()).or_insert_with(|| {
                let is_hidden = folder.ancestors().any(|folder| self.hidden.contains(folder));
                (is_hidden, self.plan.must_hide_in(&inside(&self.inside, folder)))
            });
            *is_hidden || must_hide(&name.to_string_lossy()) || self.hidden.contains(path)
        }
    }

    fn fingerprint(&self, real: &Real) -> String {
        fn add(path: &Path, stamps: &mut Vec<u64>) {
            let Ok(file) = fs::metadata(path) else { return };
            stamps.push(stamp(&file));
            if file.is_dir() {
                fs::read_dir(path)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|entry| add(&entry.path(), stamps));
            }
        }
        let own = ["HEAD", "index", "info"].map(|name| real.own.join(name));
        let common = ["config", "packed-refs", "refs", "reftable", "info"].map(|name| real.common.join(name));
        let mut stamps = Vec::new();
        own.iter().chain(&common).for_each(|path| add(path, &mut stamps));
        hex(&SHA256, format!("{stamps:?} {:?}", self.hidden).as_bytes())
    }

    /// Brings the cache's `pack`, `template` and list of tracked paths up to date.
    fn refresh(&self, real: &Real, cache: &Path, old: Cached) -> io::Result<Cached> {
        let settings = Settings::read(&real.common.join("config"))?;
        let git = Git::new(cache.join("reader"), real, &settings)?;
        let head = git.line(&["rev-parse", "-q", "--verify", "HEAD"]);
        let branch = git.line(&["symbolic-ref", "-q", "HEAD"]);
        let listed = git.run(
            &[
                "for-each-ref",
                "--format=%(objecttype)%(*objecttype) %(objectname) %(refname)",
                "refs/heads",
                "refs/remotes",
                "refs/tags",
            ],
            b"",
        )?;
        // A ref can also name a bare tree or blob, whose paths cannot be judged.
        let is_commit = |line| <[u8]>::strip_prefix(line, b"commit ").or(line.strip_prefix(b"tagcommit "));
        let refs: Vec<&[u8]> = split(&listed, b'\n').filter_map(is_commit).collect();
        let tips: BTreeSet<_> = refs.iter().map(|line| word(line, 0)).chain(head.clone()).collect();

        let empty = hex(settings.hash, EMPTY_BLOB);
        let in_head = match &head {
            Some(head) => git.run(&["ls-tree", "-r", "-z", head], b"")?,
            None => Vec::new(),
        };
        let in_head: HashSet<_> = entries(&in_head).map(|(fields, _)| word(fields, 2)).collect();
        let index = git.run(&["ls-files", "--stage", "-z"], b"")?;
        let (mut open, mut staged, mut skipped, mut tracked) =
            (HashSet::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut closed, mut closed_paths, mut is_closed) = (old.closed, old.closed_paths, self.judge());
        for (fields, path) in entries(&index) {
            let (id, is_blob) = (word(fields, 1), !fields.starts_with(b"160000"));
            tracked.extend([path, b"\0"].concat());
            if is_closed(path) {
                closed.extend(is_blob.then_some(id));
                closed_paths.insert(path.to_vec());
                if fields.ends_with(b" 0") {
                    skipped.extend([path, b"\0"].concat());
                }
            } else if is_blob {
                if !in_head.contains(&id) && id != empty {
                    staged.push(id.clone());
                }
                open.insert(id);
            }
        }

        let revisions = |known: &[String]| -> String {
            tips.iter()
                .map(|tip| format!("{tip}\n"))
                .chain(known.iter().map(|tip| format!("^{tip}\n")))
                .collect()
        };
        let mut known = old.tips;
        let is_new = |known: &[String]| tips.iter().any(|tip| !known.contains(tip));
        if is_new(&known) {
            // Each pair of a path and a blob is first found in a commit that differs there from all its parents.
            let args = [
                "log",
                "--ignore-missing",
                "--stdin",
                "--raw",
                "-c",
                "--root",
                "-z",
                "--no-renames",
                "--no-abbrev",
                "--format=",
            ];
            let log = git.run(&args, revisions(&known).as_bytes())?;
            for (id, path) in written_blobs(&log).filter(|(_, path)| is_closed(path)) {
                closed.insert(id);
                closed_paths.insert(path.to_vec());
            }
        }
        let withheld: BTreeSet<_> =
            closed.iter().filter(|id| !open.contains(*id) && **id != empty).cloned().collect();
        let mut increments = old.increments;
        if known.is_empty() || withheld != old.withheld || increments >= MAX_INCREMENTS {
            remove(&cache.join("pack"))?;
            fs::create_dir(cache.join("pack"))?;
            (known, increments) = (Vec::new(), 0);
        }
        let mut wanted: String = staged.iter().map(|id| format!("{id}\n")).collect();
        if is_new(&known) {
            let args = [
                "rev-list",
                "--ignore-missing",
                "--objects",
                "--no-object-names",
                "--missing=allow-any",
                "--stdin",
            ];
            let reached = git.run(&args, revisions(&known).as_bytes())?;
            wanted.extend(
                String::from_utf8_lossy(&reached)
                    .split_inclusive('\n')
                    .filter(|id| !withheld.contains(id.trim_end())),
            );
        }
        if !wanted.is_empty() {
            // A delta is reused only if its base is in the pack too, so none leans on a withheld blob.
            git.run(
                &["pack-objects", "-q", "--window=0", "--compression=1", "../pack/pack"],
                wanted.as_bytes(),
            )?;
            increments += 1;
        }

        let template = cache.join("template");
        remove(&template)?;
        let mut packed: Vec<u8> = refs.iter().flat_map(|line| [*line, b"\n"]).flatten().copied().collect();
        let mut stand_in = ZlibEncoder::new(Vec::new(), Compression::fast());
        stand_in.write_all(EMPTY_BLOB)?;
        let stand_in = stand_in.finish()?;
        for id in withheld.iter().chain([&empty]) {
            let (folder, name) = id.split_at_checked(2).ok_or(io::ErrorKind::InvalidData)?;
            write_untouched(&template.join("objects").join(folder).join(name), &stand_in)?;
        }
        // Git checks that an object exists under its own id, but checks the hash of its replacement.
        packed.extend(withheld.iter().flat_map(|id| format!("{empty} refs/replace/{id}\n").into_bytes()));
        write_untouched(&template.join("packed-refs"), packed)?;
        let head = branch
            .map(|branch| format!("ref: {branch}"))
            .or(head)
            .ok_or_else(|| io::Error::other("it has no HEAD"))?;
        write_untouched(&template.join("HEAD"), head + "\n")?;
        fs::create_dir(template.join("refs"))?;
        for name in ["shallow", "info/exclude"] {
            if let Ok(text) = fs::read(real.common.join(name)) {
                write_untouched(&template.join(name), text)?;
            }
        }
        let mut config = format!("{}{}", settings.format, settings.kept);
        let mut patterns =
            fs::read(real.own.join("info/sparse-checkout")).ok().filter(|_| settings.is_sparse);
        if !closed_paths.is_empty() {
            // A checkout would write a stand-in, which does not match its id, and git would then refuse to go on.
            config.push_str(SPARSE_SETTINGS);
            let patterns = patterns.get_or_insert_with(|| b"/*".to_vec());
            patterns.extend(closed_paths.iter().flat_map(|path| exclusion(path)));
        }
        if let Some(patterns) = patterns {
            write_untouched(&template.join("info/sparse-checkout"), patterns)?;
        }
        write_untouched(&template.join("config"), config)?;
        if let Ok(index) = fs::metadata(git.folder.join("index")) {
            if !skipped.is_empty() || git.has_split_index {
                git.run(&["update-index", "--no-split-index", "-z", "--skip-worktree", "--stdin"], &skipped)?;
            }
            // Git reads anew each file that is as young as the index, so the index must keep its age.
            File::open(git.folder.join("index"))?.set_modified(index.modified()?)?;
            fs::rename(git.folder.join("index"), template.join("index"))?;
        }
        remove(&cache.join(TRACKED))?;
        fs::write(cache.join(TRACKED), tracked)?;
        remove(&git.folder)?;
        let tips = tips.into_iter().collect();
        Ok(Cached {
            fingerprint: String::new(),
            tips,
            closed,
            closed_paths,
            withheld,
            increments,
            hooks_path: settings.hooks_path,
        })
    }
}

/// A further line for `info/sparse-checkout`, which leaves out exactly `path`.
fn exclusion(path: &[u8]) -> Vec<u8> {
    let mut line = b"\n!/".to_vec();
    for byte in path {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', *byte]),
            _ => line.push(*byte),
        }
    }
    line
}

/// The paths that were tracked when the run began, given a repository's folder of packs.
pub(super) fn tracked(packs: &Path) -> Option<BTreeSet<PathBuf>> {
    Some(split(&fs::read(packs.join(TRACKED)).ok()?, 0).map(|path| OsStr::from_bytes(path).into()).collect())
}

/// The hash by which the repository in `tree` names its objects.
pub(super) fn hash_of(tree: &Path) -> &'static Algorithm {
    let settings = Real::find(tree).and_then(|real| Settings::read(&real.common.join("config")));
    settings.map_or(&SHA1_FOR_LEGACY_USE_ONLY, |settings| settings.hash)
}

impl Real {
    fn find(tree: &Path) -> io::Result<Self> {
        let mut own = tree.join(".git");
        if own.is_file() {
            let text = fs::read(&own)?;
            let path =
                text.strip_prefix(b"gitdir: ").ok_or_else(|| io::Error::other("it names no repository"))?;
            own = tree.join(OsStr::from_bytes(path.trim_ascii_end()));
        }
        let own = own.canonicalize()?;
        let common = fs::read(own.join("commondir")).unwrap_or_default();
        Ok(Self { common: own.join(OsStr::from_bytes(common.trim_ascii_end())).canonicalize()?, own })
    }
}

/// What is taken from the project's configuration. It is read as data, and never obeyed.
struct Settings {
    hash: &'static Algorithm,
    has_reftable: bool,
    is_sparse: bool,
    /// The configuration without which the objects cannot be read.
    format: String,
    /// The rest of the sandbox's configuration.
    kept: String,
    hooks_path: Option<String>,
}

impl Settings {
    fn read(file: &Path) -> io::Result<Self> {
        let listed =
            output(plain_git().args(["config", "--no-includes", "-z", "--list", "--file"]).arg(file), b"")?;
        let mut settings = Self {
            hash: &SHA1_FOR_LEGACY_USE_ONLY,
            has_reftable: false,
            is_sparse: false,
            format: "[core]\nrepositoryformatversion = 1\nbare = false\n".into(),
            // A file's owner, inode and ctime differ in the sandbox, which would make git read every file.
            kept: "[core]\ncheckstat = minimal\ntrustctime = false\n[gc]\nauto = 0\n".into(),
            hooks_path: None,
        };
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        };
        for entry in String::from_utf8_lossy(&listed).split('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let Some((section, rest)) = key.split_once('.') else { continue };
            let (name, key) = rest.rsplit_once('.').unwrap_or(("", rest));
            let mut keep = |value: &str| {
                let name = if name.is_empty() { String::new() } else { format!(" {}", quoted(name)) };
                let _ = writeln!(settings.kept, "[{section}{name}]\n{key} = {}", quoted(value));
            };
            match (section, key) {
                ("extensions", "objectformat") if value == "sha256" => {
                    settings.hash = &SHA256;
                    settings.format.push_str("[extensions]\nobjectformat = sha256\n");
                }
                ("extensions", "refstorage") => settings.has_reftable = value == "reftable",
                ("core", "hookspath") => settings.hooks_path = Some(value.into()),
                ("core", key) if KEPT_SETTINGS.contains(&key) => {
                    if key == "sparsecheckout" {
                        settings.is_sparse = ["true", "yes", "on", "1"].contains(&&*value.to_lowercase());
                    }
                    keep(value);
                }
                ("user", "name" | "email") | ("remote", "fetch") | ("branch", "merge") => keep(value),
                ("remote", "url") | ("branch", "remote") => keep(&without_login(value)),
                _ => {}
            }
        }
        Ok(settings)
    }
}

/// A remote's URL, less the places where a token is kept.
fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let rest = rest.rsplit_once('@').map_or(rest, |(_, rest)| rest);
    format!("{scheme}://{}", rest.split(['?', '#']).next().unwrap_or_default())
}

/// A repository of our own that borrows the project's objects and refs, and has a copy of its index.
struct Git {
    folder: PathBuf,
    has_split_index: bool,
}

impl Git {
    fn new(folder: PathBuf, real: &Real, settings: &Settings) -> io::Result<Self> {
        remove(&folder)?;
        fs::create_dir_all(folder.join("objects/pack"))?;
        fs::create_dir(folder.join("empty"))?;
        let objects = real.common.join("objects");
        write_untouched(&folder.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        let storage = if settings.has_reftable { "[extensions]\nrefstorage = reftable\n" } else { "" };
        fs::write(folder.join("config"), format!("{}{storage}", settings.format))?;
        fs::copy(real.own.join("HEAD"), folder.join("HEAD"))?;
        for name in ["refs", "packed-refs", "reftable", "shallow"] {
            if real.common.join(name).exists() {
                symlink(real.common.join(name), folder.join(name))?;
            }
        }
        let mut has_split_index = false;
        for entry in fs::read_dir(&real.own)? {
            let name = entry?.file_name();
            let is_shared = name.as_bytes().starts_with(b"sharedindex.");
            has_split_index |= is_shared;
            if is_shared || name == "index" {
                copy_file(&real.own.join(&name), &folder.join(&name))?;
            }
        }
        Ok(Self { folder, has_split_index })
    }

    fn run(&self, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let mut git = plain_git();
        git.current_dir(&self.folder)
            .env("GIT_DIR", &self.folder)
            .env("GIT_WORK_TREE", self.folder.join("empty"));
        output(git.args(args), input)
    }

    fn line(&self, args: &[&str]) -> Option<String> {
        Some(String::from_utf8(self.run(args, b"").ok()?).ok()?.trim_end().to_owned())
    }
}

fn plain_git() -> Command {
    let program = crate::process::find_program("git").unwrap_or_else(|| "/usr/bin/git".into());
    let mut git = Command::new(program);
    git.env_clear().current_dir("/").envs([
        ("GIT_DIR", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ATTR_NOSYSTEM", "1"),
        ("GIT_NO_REPLACE_OBJECTS", "1"),
    ]);
    git
}

fn output(git: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    let file = crate::process::memory_file(input)?;
    let ran = git
        .stdin(file)
        .output()
        .map_err(|error| io::Error::other(format!("git cannot be started: {error}")))?;
    match ran.status.success() {
        true => Ok(ran.stdout),
        false => Err(io::Error::other(format!("git says {:?}", String::from_utf8_lossy(&ran.stderr).trim()))),
    }
}

fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    text.split(move |byte| *byte == separator).filter(|part| !part.is_empty())
}

fn word(line: &[u8], index: usize) -> String {
    String::from_utf8_lossy(split(line, b' ').nth(index).unwrap_or_default()).into_owned()
}

/// The fields and the path of each entry that `ls-files` or `ls-tree` lists.
fn entries(listed: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    split(listed, 0).filter_map(|entry| {
        let (fields, path) = entry.split_at(entry.iter().position(|byte| *byte == b'\t')?);
        Some((fields, path.get(1..)?))
    })
}

/// The new blob and the path of each change in `git log --raw -z`, whose fields end in the new id and a status.
fn written_blobs(log: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    let mut parts = split(log, 0).map(|part| (part, part.trim_ascii_start()));
    let changes = std::iter::from_fn(move || {
        let (_, fields) = parts.find(|(_, fields)| fields.starts_with(b":"))?;
        Some((fields, parts.next()?.0))
    });
    changes.filter_map(|(fields, path)| {
        let parents = fields.iter().take_while(|byte| **byte == b':').count();
        let is_blob = !["000000", "160000"].contains(&word(fields, parents).as_str());
        is_blob.then(|| (word(fields, 2 * parents + 1), path))
    })
}

fn write_untouched(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = File::create(path)?;
    file.write_all(contents.as_ref())?;
    file.set_modified(SystemTime::UNIX_EPOCH + UNTOUCHED)
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => copy_tree(&entry.path(), &to.join(entry.file_name()))?,
            false => drop(copy_file(&entry.path(), &to.join(entry.file_name()))?),
        }
    }
    Ok(())
}

pub(super) fn hex(hash: &'static Algorithm, bytes: &[u8]) -> String {
    HEXLOWER.encode(digest::digest(hash, bytes).as_ref())
}
