//! Testing a policy: cases of steps, each with the verdict that it should get.
//!
//! This is what `runfence test` runs. Each case has a fresh enforcer and a simulated clock, and takes its
//! steps through the same API as a host. Nothing here reads a file, so the caller supplies any
//! manifest that the scenario names by its path.
//!
//! ```
//! use runfence::scenario::{Runner, Scenario};
//! use runfence::{Keys, Manifest};
//!
//! let mut scenario = Scenario::from_yaml(
//!     "
//! manifest: support.yaml
//! cases:
//!   - name: only lookups are allowed
//!     steps:
//!       - {tool: lookup, args: {id: 7}, expect: allow}
//!       - {tool: refund, args: {id: 7}, expect: tool_not_allowlisted}
//! ",
//! )?;
//! assert_eq!(scenario.missing_manifests(), ["support.yaml"]);
//! let manifest = Manifest::from_yaml("{profile: support, tools: {allow: [lookup]}}")?;
//! scenario.supply_manifest("support.yaml", manifest);
//!
//! let mut runner = Runner::new(&Keys::new("test", &[7; 32])?)?;
//! for case in runner.run(&scenario) {
//!     for step in case?.steps() {
//!         assert!(step.passed(), "line {}: {step}", step.line());
//!     }
//! }
//! # Ok::<(), runfence::Error>(())
//! ```

mod calls;
mod case;
pub(crate) mod defaults;
mod load;
mod play;
mod report;
mod requests;
mod runs;

use std::collections::BTreeMap;
use std::fmt;

use self::case::{Case, Source};
use self::play::Player;
pub use self::report::{CaseReport, StepReport, VerdictKind};
use crate::document::{Document, Format};
use crate::{ApprovalService, Digest, Enforcer, Error, Keys, LoadError, Manifest};

/// Deeper than arguments may be, so that a step can show them being refused.
const FORMAT: Format = Format { max_bytes: Scenario::MAX_BYTES, max_depth: 256, is_policy: false };

/// A scenario file that has been read and checked.
///
/// ```
/// use runfence::scenario::Scenario;
///
/// let misspelled = "{manifest: {profile: p}, cases: [{steps: [{tool: pay, expect: tool_denid}]}]}";
/// let error = Scenario::from_yaml(misspelled).unwrap_err();
/// assert!(error.message().contains("did you mean `tool_denied`?"));
/// ```
pub struct Scenario {
    cases: Vec<Case>,
    /// The manifests that it names, by path, once they are supplied.
    files: Files,
    text_digest: Digest,
}

type Files = BTreeMap<String, Option<Manifest>>;

impl Scenario {
    /// The size of the largest scenario that loads.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Loads YAML or JSON text, as strictly as a manifest.
    ///
    /// # Errors
    /// The first fault in the text, with its line, its key and the remedy.
    pub fn from_yaml(text: &str) -> Result<Self, LoadError> {
        Self::load(text, None)
    }

    /// Loads text with `manifest` in place of the file's own, which may then be absent. A case that has its
    /// own keeps it.
    ///
    /// # Errors
    /// As for [`from_yaml`](Self::from_yaml).
    pub fn from_yaml_under(text: &str, manifest: &Manifest) -> Result<Self, LoadError> {
        Self::load(text, Some(manifest))
    }

    fn load(text: &str, replacement: Option<&Manifest>) -> Result<Self, LoadError> {
        let mut files = Files::new();
        let cases = load::cases(&Document::from_yaml(text, FORMAT)?.root(), replacement, &mut files)?;
        Ok(Self { cases, files, text_digest: Digest::of(text.as_bytes()) })
    }

    /// The paths, as written, of the manifests that are yet to be supplied. They are relative to the scenario.
    pub fn missing_manifests(&self) -> Vec<String> {
        self.files.iter().filter(|(_, file)| file.is_none()).map(|(path, _)| path.clone()).collect()
    }

    /// Gives the manifest that the scenario names as `path`.
    pub fn supply_manifest(&mut self, path: &str, manifest: Manifest) {
        self.files.insert(path.to_owned(), Some(manifest));
    }

    fn manifest(&self, source: &Source) -> Result<Manifest, LoadError> {
        match source {
            Source::Loaded(manifest) => Ok(manifest.clone()),
            Source::File { path, missing } => {
                self.files.get(path).cloned().flatten().ok_or_else(|| (**missing).clone())
            }
        }
    }
}

impl fmt::Debug for Scenario {
    // The cases hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("cases", &self.cases.len()).finish_non_exhaustive()
    }
}

/// Runs scenarios. The same ones in the same order always give the same reports and the same log.
///
/// ```
/// use runfence::scenario::{Runner, Scenario, VerdictKind};
/// use runfence::{Keys, Manifest};
///
/// let manifest = Manifest::from_yaml("profile: closed")?;
/// let scenario = Scenario::from_yaml_under("cases: [{steps: [{tool: pay}]}]", &manifest)?;
/// let mut runner = Runner::new(&Keys::new("test", &[7; 32])?)?.keep_log();
/// let cases = runner.run(&scenario).collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(cases[0].steps()[0].verdict(), VerdictKind::Deny);
/// assert!(cases[0].log().contains("tool_not_allowlisted"));
/// # Ok::<(), runfence::Error>(())
/// ```
#[derive(Debug)]
pub struct Runner {
    keys: Keys,
    approvals: ApprovalService,
    keeps_log: bool,
    cases_run: u64,
}

impl Runner {
    /// A runner that signs with `keys`. Its nonces are predictable, so give it keys that guard nothing.
    ///
    /// # Errors
    /// If `keys` would not do for an [`Enforcer`].
    pub fn new(keys: &Keys) -> Result<Self, Error> {
        let any = Manifest::from_yaml("profile: any").map_err(|cause| Error::input(cause.to_string()))?;
        Enforcer::new(any, keys)?;
        Ok(Self {
            keys: keys.clone(),
            approvals: ApprovalService::new(keys)?,
            keeps_log: false,
            cases_run: 0,
        })
    }

    /// Keeps each case's events, for [`CaseReport::log`].
    #[must_use]
    pub fn keep_log(self) -> Self {
        Self { keeps_log: true, ..self }
    }

    /// Runs each case when the iterator reaches it.
    ///
    /// # Errors
    /// An item is an error if its case needs a manifest that was not supplied, or its first run cannot start.
    pub fn run<'a>(
        &'a mut self,
        scenario: &'a Scenario,
    ) -> impl Iterator<Item = Result<CaseReport, LoadError>> + 'a {
        scenario.cases.iter().map(|case| {
            self.cases_run = self.cases_run.saturating_add(1);
            Player::play(self, scenario, case)
        })
    }

    /// Differs for each run of each case, so that runs with one id have different chains in a shared log.
    fn nonce(&self, scenario: &Scenario, manifest: &Manifest, run: usize) -> [u8; 16] {
        let place = format!("{} {run}", self.cases_run);
        let parts = [&scenario.text_digest.0, &manifest.digest().0, place.as_bytes()];
        Digest::of_fields("scenario", &parts).short().0
    }
}
