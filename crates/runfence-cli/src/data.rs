//! Who the program's user is, and what it keeps for them: a data folder, with a key and a store made on first use.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use ring::rand::{SecureRandom, SystemRandom};
use runfence::{Keys, UserId};
use runfence_host::Store;
use zeroize::Zeroizing;

use crate::exit::Failure;
use crate::input::{is_stdin, raw_name};
use crate::key_file::read_keys;

/// The name of the user's own key file, in a data folder.
const KEY_FILE: &str = "runfence.key";

/// The operating system's name for this account, or `user` if it has none that can be an id.
///
/// Runs and approvers must get their name here alike, or `separate_approver` would take one person for two. `USER`
/// will not do: an MCP client, `su` or a container can leave it unset, or set to another name.
pub fn user() -> Result<UserId, Failure> {
    let account = whoami::username().ok().and_then(|name| name.parse().ok());
    account.map_or_else(|| "user".parse().map_err(Failure::new), Ok)
}

/// For `#[command(flatten)]` in a command that works on a store.
///
/// All in a store is signed, so a store is of no use without its keys. That is why the default one lies beside
/// the key file, wherever that is.
#[derive(clap::Args, Clone, Default)]
pub struct StoreOptions {
    /// An SQLite file or a `postgres://` URL [default: the key file's name, ending in `.sqlite`]
    #[arg(long, value_name = "STORE")]
    pub store: Option<PathBuf>,

    /// The store's keys [default: `runfence.key` in your data folder, made on first use]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
}

impl StoreOptions {
    pub fn keys(&self) -> Result<Keys, Failure> {
        keys(self.key_file.as_deref())
    }

    /// Opens the store, and makes it if it is missing.
    pub async fn open(&self) -> Result<Store, Failure> {
        let keys = self.keys()?;
        Store::open(self.location()?, &keys).await.map_err(Failure::new)
    }

    pub async fn open_existing(&self) -> Result<Store, Failure> {
        Store::open_existing(self.path()?, &self.keys()?).await.map_err(Failure::new)
    }

    /// The store's file or URL, whether or not it exists.
    pub fn path(&self) -> Result<PathBuf, Failure> {
        match (&self.store, &self.key_file) {
            (Some(store), _) => Ok(store.clone()),
            (None, Some(keys)) if is_stdin(keys) => Err(Failure::new("`--key-file -` needs `--store`")),
            (None, Some(keys)) => Ok(keys.with_extension("sqlite")),
            (None, None) => Ok(default_key_file()?.with_extension("sqlite")),
        }
    }

    /// A second default store, if `XDG_DATA_HOME` has led these options away from one. MCP clients do not pass that
    /// variable on, so it is where a gateway would be.
    pub fn passed_over(&self) -> Option<Self> {
        let usual = usual_folder()?.canonicalize().ok()?;
        let other = Self { store: None, key_file: Some(usual.join(KEY_FILE)) };
        let is_passed_over = self.store.is_none()
            && self.key_file.is_none()
            && folder().ok()?.canonicalize().ok()? != usual
            && other.path().ok()?.exists();
        is_passed_over.then_some(other)
    }

    /// What to call the store. It is not yet escaped.
    pub fn name(&self) -> Result<String, Failure> {
        let path = self.path()?;
        // A URL may hold a password.
        Ok(if postgres_url(&path).is_some() { "the PostgreSQL store".to_owned() } else { raw_name(&path) })
    }

    /// An SQLite file that is missing is made empty, so that only its owner can read it. SQLite gives the files
    /// beside it the same mode.
    fn location(&self) -> Result<PathBuf, Failure> {
        let path = self.path()?;
        if postgres_url(&path).is_some() {
            return Ok(path);
        }
        match private().write(true).create_new(true).open(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(Failure::in_file(&path, format!("cannot make the store: {error}")))
            }
            _ => Ok(path),
        }
    }
}

pub fn postgres_url(store: &Path) -> Option<&str> {
    store.to_str().filter(|text| ["postgres://", "postgresql://"].iter().any(|start| text.starts_with(start)))
}

/// Options under which a new file can be read by its owner alone.
pub fn private() -> OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// The data folder of a process that has no `XDG_DATA_HOME`.
fn usual_folder() -> Option<PathBuf> {
    let base = if cfg!(windows) {
        std::env::var_os("APPDATA").map(PathBuf::from)
    } else {
        std::env::home_dir().map(|home| home.join(".local/share"))
    };
    base.filter(|base| base.is_absolute()).map(|base| base.join("runfence"))
}

/// The user's data folder, which is made if it is missing.
pub fn folder() -> Result<PathBuf, Failure> {
    let chosen = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    let folder = (chosen.map(|base| base.join("runfence")).or_else(usual_folder))
        .ok_or_else(|| Failure::new("there is no home folder to keep data in; set HOME"))?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let made = builder.recursive(true).create(&folder);
    made.map_err(|error| Failure::in_file(&folder, format!("cannot make the data folder: {error}")))?;
    Ok(folder)
}

/// The keys in `file`, or else the user's own.
pub fn keys(file: Option<&Path>) -> Result<Keys, Failure> {
    match file {
        Some(path) => read_keys(path),
        None => read_keys(&default_key_file()?),
    }
}

/// The user's own key file, which is made if it is missing.
pub fn default_key_file() -> Result<PathBuf, Failure> {
    key_file_in(&folder()?)
}

/// The file gets its name only once it is whole, and never replaces another. So processes that race all end up
/// with the winner's key.
fn key_file_in(folder: &Path) -> Result<PathBuf, Failure> {
    let path = folder.join(KEY_FILE);
    if path.exists() {
        return Ok(path);
    }
    let (id, secret) =
        (format!("key-{:08x}", u32::from_be_bytes(random()?)), Zeroizing::new(random::<32>()?));
    let text = Zeroizing::new(Keys::new(&id, &*secret).map_err(Failure::new)?.to_key_file());
    // A temporary file is private from the start.
    let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&path)?;
        // A store must not outlast the name of its key in a power cut.
        #[cfg(unix)]
        std::fs::File::open(folder)?.sync_all()?;
        Ok(())
    });
    match written {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Failure::unwritable(&path, &error)),
        _ => Ok(path),
    }
}

pub fn random<const N: usize>() -> Result<[u8; N], Failure> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| Failure::new("the system's random source is not available"))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn racers_for_the_first_key_all_get_one_and_leave_nothing_else() {
        let (folder, start) = (tempfile::tempdir().unwrap(), Barrier::new(8));
        let race = || {
            start.wait();
            read_keys(&key_file_in(folder.path()).unwrap()).unwrap().to_key_file()
        };
        let keys =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(race)).map(|it| it.join().unwrap()));
        assert!(keys.iter().all(|key| *key == keys[0]));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    #[cfg(unix)]
    fn the_default_store_lies_beside_its_key_and_both_are_private() {
        use std::os::unix::fs::PermissionsExt;

        let folder = tempfile::tempdir().unwrap();
        let key_file = key_file_in(folder.path()).unwrap();
        let options = StoreOptions { store: None, key_file: Some(key_file.clone()) };
        let store = options.location().unwrap();
        assert_eq!(store, folder.path().join("runfence.sqlite"));
        for path in [key_file, store] {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        }
    }
}
