//! [`Store`]: the database, and all that can be done with it without a manifest.

mod kill_switch;
mod listing;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_url;
pub(crate) mod records;
pub(crate) mod requests;
mod schema;
pub(crate) mod sql;
mod sqlite;
mod sweep;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use runfence::Keys;

use self::kill_switch::KillSwitch;
pub use self::listing::{Filter, RunSummary};
use self::sql::{Database, Sql};
pub use self::sweep::Swept;
use crate::error::{Error, ErrorKind, Result};
use crate::{lock, off_executor};

/// Where runs, quotas, approvals, revocations and the log are kept: a SQLite file or a PostgreSQL database.
///
/// A [`Host`](crate::Host) opens one for itself. Open one directly to answer approvals, stop runs or export the
/// log from another program, which needs the keys and no manifest. Clones share their connections.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    database: Box<dyn Database>,
    keys: Mutex<Arc<Keys>>,
    pub kill_switch: KillSwitch,
}

impl Store {
    /// Opens the store at `location`, which is a file's path or a `postgres://` URL. It makes the file and the
    /// tables if they are missing, and migrates an older store.
    ///
    /// ```
    #[doc = include_str!("../doctest/setup.txt")]
    /// let store = Store::open(folder.join("runs.db"), &keys).await?;
    #[doc = include_str!("../doctest/end.txt")]
    /// ```
    ///
    /// A URL has the form `postgres://user:password@host/database`. `sslmode`, `sslrootcert`, `sslcert` and `sslkey`
    /// in the URL work as in libpq, so `require` encrypts without checking the server's certificate. The default
    /// differs: it is `verify-full`, against the system's roots, for any server but a loopback address or a Unix
    /// socket.
    ///
    /// # Errors
    /// If the store cannot be reached, was written by a later release, or was made with other keys.
    pub async fn open(location: impl AsRef<Path>, keys: &Keys) -> Result<Self> {
        Self::connect(location.as_ref(), keys, true).await
    }

    /// As [`open`](Self::open), but it makes nothing, so that a mistyped path cannot swallow a kill.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if there is no store at `location`.
    pub async fn open_existing(location: impl AsRef<Path>, keys: &Keys) -> Result<Self> {
        Self::connect(location.as_ref(), keys, false).await
    }

    async fn connect(location: &Path, keys: &Keys, create: bool) -> Result<Self> {
        let (location, keys) = (location.to_owned(), Mutex::new(Arc::new(keys.clone())));
        off_executor(move || {
            let shared =
                Shared { database: database(&location, create)?, keys, kill_switch: KillSwitch::default() };
            let mut sql = shared.connect()?;
            if !create && schema::version(&mut *sql)? == 0 {
                let message = format!("{} holds no runfence store", shared.database.name());
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            schema::migrate(&*shared.database, &mut *sql)?;
            let loaded = shared.kill_switch.load(&mut *sql, &shared.keys());
            loaded.map_err(|error| {
                Error::store(format_args!("cannot open {}: {error}", shared.database.name()))
            })?;
            drop(sql);
            Ok(Self(Arc::new(shared)))
        })
        .await
    }

    /// Runs `work` with a connection, on a blocking thread. It goes on to its end if the future is dropped.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &mut dyn Sql) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        off_executor(move || work(&shared, &mut *shared.connect()?)).await
    }
}

impl Shared {
    pub fn connect(&self) -> Result<Box<dyn Sql + '_>> {
        self.database.connect()
    }

    pub fn keys(&self) -> Arc<Keys> {
        lock(&self.keys).clone()
    }

    pub fn set_keys(&self, keys: &Keys) {
        *lock(&self.keys) = Arc::new(keys.clone());
    }
}

fn database(location: &Path, create: bool) -> Result<Box<dyn Database>> {
    let text = location.to_str().unwrap_or_default();
    if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        #[cfg(feature = "postgres")]
        return Ok(Box::new(postgres::Postgres::open(text)?));
        #[cfg(not(feature = "postgres"))]
        return Err(Error::invalid("a PostgreSQL store needs the feature `postgres` of runfence-host"));
    }
    // Taken for a path, each of these would quietly make a private store, perhaps named after a password.
    let is_for_a_driver = text.contains("://")
        || text.split(' ').any(|word| word.starts_with("host=") || word.starts_with("dbname="))
        || ["sqlite:", "file:", ":memory:"].iter().any(|prefix| text.starts_with(prefix));
    if is_for_a_driver || location.as_os_str().is_empty() {
        return Err(Error::invalid(
            "a store is the path of a SQLite file, or a URL that starts with postgres://",
        ));
    }
    Ok(Box::new(sqlite::Sqlite::open(location, create)?))
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
