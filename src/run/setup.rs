//! What the host gives to start, delegate or restore a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::tree::SharedTree;
use crate::audit::Trace;
use crate::error::Error;
use crate::ids::{RunId, Subject};
use crate::json::{Json, JsonValue};
use crate::manifest::Manifest;
use crate::state::{PerRun, RunState};
use crate::text::{Secrets, excerpt};

/// The variables, secrets and trace that a builder has collected. Its first error is kept until they are used.
#[derive(Clone, Debug, Default)]
pub(super) struct Inputs {
    vars: BTreeMap<String, Json>,
    pub secrets: Secrets,
    pub trace: Option<Arc<Trace>>,
    mistake: Option<Error>,
}

impl Inputs {
    pub fn var<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) {
        match Json::from_value(value) {
            Ok(value) => _ = self.vars.insert(name.to_owned(), value),
            Err(cause) => self.note(Error::input(format!("the variable `{}`: {cause}", excerpt(name, 64)))),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.vars.is_empty() && self.mistake.is_none()
    }

    fn secret(&mut self, secret: &str) {
        self.secrets.register(secret).unwrap_or_else(|error| self.note(error));
    }

    fn note(&mut self, mistake: Error) {
        self.mistake.get_or_insert(mistake);
    }

    /// The variables for a run under `manifest`: those `inherited`, and over them those given.
    pub fn vars_for(
        &self,
        manifest: &Manifest,
        inherited: Option<&Json>,
        secrets: &Secrets,
    ) -> Result<Option<Json>, Error> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        let mut vars = by_name(inherited);
        for (name, value) in &self.vars {
            if let Some(kind) = secrets.find_in(value) {
                return Err(Error::input(format!("the variable `{}` contains {kind}", excerpt(name, 64))));
            }
            vars.insert(name, value.value());
        }
        let lacking = |name: &&String| vars.get(name.as_str()).is_none_or(|value| value.is_null());
        if let Some(name) = manifest.policy().vars.iter().find(lacking) {
            return Err(Error::input(format!(
                "the manifest's `vars` lists `{}`, and the run has no such variable",
                excerpt(name, 64)
            )));
        }
        let vars = (!vars.is_empty()).then(|| Json::from_value(&vars)).transpose()?;
        manifest.policy().check_vars(vars.as_ref()).map_err(Error::input)?;
        Ok(vars)
    }

    /// Sets the given variables in a tree's root, whose manifest is `manifest`, and in each run below it that
    /// inherited them. Says for each run whether its variables changed.
    pub fn change_vars(
        &self,
        runs: &mut PerRun<RunState>,
        manifest: &Manifest,
    ) -> Result<PerRun<bool>, Error> {
        let before = runs.map(|_, run| run.vars.clone());
        // For each run, the given variables that reach it. A parent comes before its children.
        let mut reaching = runs.map(|_, _| Vec::new());
        for index in runs.indices() {
            let run = &mut runs[index];
            let Some(parent) = run.parent else {
                run.vars = self.vars_for(manifest, run.vars.as_ref(), &self.secrets)?;
                reaching[index] = self.vars.iter().collect();
                continue;
            };
            let (ours, parents) = (by_name(run.vars.as_ref()), by_name(before[parent].as_ref()));
            let mut inherited = reaching[parent].clone();
            inherited.retain(|(name, _)| ours.get(name.as_str()) == parents.get(name.as_str()));
            if !inherited.is_empty() {
                let mut vars = ours;
                vars.extend(inherited.iter().map(|(name, value)| (name.as_str(), value.value())));
                run.vars = Some(Json::from_value(&vars)?);
            }
            reaching[index] = inherited;
        }
        Ok(runs.map(|index, run| run.vars != before[index]))
    }
}

/// Refuses a changed variable that has reached a child whose manifest cannot use it.
pub(super) fn check_children_vars(
    runs: &PerRun<RunState>,
    manifests: &PerRun<Manifest>,
) -> Result<(), Error> {
    for (run, manifest) in runs.iter().zip(manifests.iter()).skip(1).filter(|(run, _)| !run.finished) {
        let policy = manifest.policy();
        let is_null =
            |name: &&String| run.vars.as_ref().and_then(|vars| vars.get(name)).is_none_or(JsonValue::is_null);
        let missing = policy
            .vars
            .iter()
            .find(is_null)
            .map(|name| format!("the variable `{}` is null", excerpt(name, 64)));
        if let Some(fault) = missing.or_else(|| policy.check_vars(run.vars.as_ref()).err()) {
            return Err(Error::input(format!("in the child run {}, {fault}", run.id)));
        }
    }
    Ok(())
}

fn by_name(vars: Option<&Json>) -> BTreeMap<&str, JsonValue<'_>> {
    vars.and_then(|vars| vars.value().members()).into_iter().flatten().collect()
}

/// A run to [`start`](crate::Enforcer::start).
///
/// ```
#[doc = include_str!("../doctest/run.txt")]
/// let new = NewRun::new("run_2".parse()?, subject, [2; 16])
///     .var("region", "eu")
///     .secret("correct-horse-battery")
///     .model("model-2030-01")
///     .prompt_version("v7");
/// let run = enforcer.start(new, now)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewRun {
    pub(super) id: RunId,
    pub(super) subject: Subject,
    pub(super) nonce: [u8; 16],
    pub(super) inputs: Inputs,
    pub(super) versions: Versions,
    pub(super) keep_provenance: bool,
}

/// The host's names for its model and prompt, for the log.
#[derive(Clone, Debug, Default)]
pub(super) struct Versions {
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub test_case: Option<String>,
}

impl NewRun {
    /// A run for `subject`. Draw `nonce` afresh from a random source for each run.
    ///
    /// The nonce keeps a run's approvals from working in a later run with the same id. It need not be secret.
    pub fn new(id: RunId, subject: Subject, nonce: [u8; 16]) -> Self {
        let (inputs, versions) = Default::default();
        Self { id, subject, nonce, inputs, versions, keep_provenance: false }
    }

    /// Sets a variable that the manifest's `vars` lists. Children inherit it.
    ///
    /// The run does not start if one that bounds a budget is not a number, or one under `one_of` is not a list.
    pub fn var<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Self {
        self.inputs.var(name, value);
        self
    }

    /// Registers a secret. Plain or encoded, it is then refused in arguments, URLs and replies, and
    /// redacted from results and the log.
    ///
    /// A secret has 6 bytes to 16 KiB, and whitespace around it is ignored. A tree of runs can have 256 secrets, of
    /// 128 KiB together. One that is registered late is removed from the text that is kept for provenance, but not
    /// from the 32-bit hashes of old writes and saved results, nor from events that are already logged. If a request
    /// contains a secret, its denial gives the rule but no details.
    ///
    /// # What counts as a secret
    ///
    /// | Kind | What counts |
    /// |---|---|
    /// | Registered | The value, in any ASCII case. If it is JSON, also each string in it of 16 bytes or more, or of 8 under a name that ends in `password`, `secret`, `token` or `key`. OAuth's public `auth_uri`, `token_uri` and `auth_provider_x509_cert_url` are left out |
    /// | Well known | Keys that their makers mark with a prefix, such as those of AWS (the key id), GitHub, Slack, Stripe and OpenAI. They include each prefix that gitleaks 8.30 finds without a keyword beside it. JSON Web Tokens. Private keys in PEM |
    /// | Passwords | The password in a URL, before its `@` or as the parameter `password`, `passwd` or `sslpassword`, and `Basic` credentials. A `Bearer` value counts only if it is of another kind here |
    /// | runfence's own | Credentials, approvals and keys |
    /// | Yours | Matches of `secrets.formats` |
    ///
    /// Each is also found beneath up to four layers, in any order, of base64 (standard or URL-safe, at any offset,
    /// even wrapped over lines), hex (with separators too), percent-encoding, JSON's escapes and HTML's entities.
    /// Invisible characters and terminal escape sequences before or inside it do not hide it.
    ///
    /// A call's name and idempotency key are searched as well as its arguments. These pass, unless they contain a
    /// registered secret:
    ///
    /// | Text | Rule |
    /// |---|---|
    /// | A placeholder | One repeated character, `<…>` or `${…}`. For a password, also a template's `$NAME`, `$(…)`, `{…}` or `%s`. Any other well-formed key counts, even a vendor's example |
    /// | An identifier | Words after a prefix, as in `sk-proj-management-handbook-for-teams` |
    /// | PEM markers | A header with no key, or source code between two markers |
    /// | A presigned URL | The key id and the session token in the signature's own parameters, for S3 (versions 2 and 4) and Alibaba OSS |
    /// | A redirect | A well-known token that the redirected request did not carry, as in a server's link to a signed download. It is still redacted from the log |
    pub fn secret(mut self, secret: &str) -> Self {
        self.inputs.secret(secret);
        self
    }

    /// Gives `run_started` the host's trace id. The run that is returned keeps it, as after
    /// [`Run::with_trace_id`](crate::Run::with_trace_id).
    pub fn trace_id(mut self, id: &str) -> Self {
        self.inputs.trace = Some(Trace::with(None, Some(id), None));
        self
    }

    /// Names the model in `run_started`.
    pub fn model(mut self, version: impl Into<String>) -> Self {
        self.versions.model = Some(version.into());
        self
    }

    /// Names the version of the host's system prompt in `run_started`.
    pub fn prompt_version(mut self, version: impl Into<String>) -> Self {
        self.versions.prompt = Some(version.into());
        self
    }

    /// Names a scenario's case in `run_started`, so that a replay gives each case quotas of its own.
    pub(crate) fn test_case(mut self, name: String) -> Self {
        self.versions.test_case = Some(name);
        self
    }

    /// Keeps what `from` and `links_from` need, although this run's manifest has neither.
    ///
    /// Set it if a child's manifest, or one that the run will move to, has them. Otherwise no earlier
    /// message or result counts as a source, and calls that use their values are held.
    ///
    /// # What a run keeps
    ///
    /// | What is kept | Bound | Past it |
    /// |---|---|---|
    /// | The user's messages | 1 MiB | The oldest go |
    /// | Vouched values, with their calls' arguments | 1 MiB | The source that holds the most loses its oldest results. One result over the bound vouches for nothing |
    /// | Vouched values that an allowed write has used | 256 KiB | The least recently used go. Until then they outlive their results |
    /// | The arguments of calls other than reads | 256 KiB | The oldest are reduced to hashes of their words, which still show an echo |
    /// | Those hashes | 65,536 | Those of the most common shape of word (by its length and its kind of characters) move to a Bloom filter of 2 MiB |
    /// | Results, only to say where a value was seen | 256 KiB | The oldest go |
    /// | Text searched for one decision | 256 MiB | The remaining values lack a source |
    ///
    /// So a long run never forgets a write. It goes on vouching for what it has just looked up, unless the filter
    /// mistakes that for an echo. That can happen only to a value whose words all have shapes that have flooded the
    /// run, and it becomes more likely with every new word that the run writes. A request for approval names up to 32
    /// values that lack a source. The log has the place where each was first seen, but not the value.
    ///
    /// A snapshot, which is signed but not encrypted, holds all of this except the results that only say where a value
    /// was seen. Of those it has no text, only 32-bit hashes of at most 2,048 words. A move to another manifest keeps
    /// what was vouched for by the sources that it has unchanged, with the same values for the variables in their
    /// `where`. If only `where` or those values changed, look a value up again: the writes that used it before are no
    /// echo.
    ///
    /// # Echoes
    ///
    /// An echo is a value that appeared as a whole word, in any ASCII case, in the arguments of its own call or of an
    /// earlier allowed call that was not a `read`. A hold for an echo says so. A number is an echo however it was
    /// written, but digits inside a version, a date or a time, such as `v2.12` and `2026-03-12`, are none. An object
    /// is an echo if any string or number in it is.
    ///
    /// Arguments also count without their hidden text, and with JSON's escapes, percent-encoding and HTML's entities
    /// undone.
    pub fn keep_provenance(mut self) -> Self {
        self.keep_provenance = true;
        self
    }
}

/// A child run to [`delegate`](crate::Run::delegate) to.
///
/// ```
#[doc = include_str!("../doctest/run.txt")]
/// let narrow = Manifest::from_yaml("{profile: reader, tools: {allow: [lookup]}}")?;
/// let child = run.delegate(NewChild::new("child_1".parse()?, narrow).var("region", "eu"), now)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewChild {
    pub(super) id: RunId,
    pub(super) manifest: Manifest,
    pub(super) inputs: Inputs,
    pub(super) versions: Versions,
}

impl NewChild {
    /// A child under `manifest` as well as its parent's.
    pub fn new(id: RunId, manifest: Manifest) -> Self {
        Self { id, manifest, inputs: Inputs::default(), versions: Versions::default() }
    }

    /// Sets a variable for the child's manifest. The parent's manifest goes on seeing the parent's value.
    pub fn var<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Self {
        self.inputs.var(name, value);
        self
    }

    /// Names the child's model in its `run_started`.
    pub fn model(mut self, version: impl Into<String>) -> Self {
        self.versions.model = Some(version.into());
        self
    }

    /// Names the version of the child's system prompt in its `run_started`.
    pub fn prompt_version(mut self, version: impl Into<String>) -> Self {
        self.versions.prompt = Some(version.into());
        self
    }
}

/// A manifest for a live run to [move to](crate::Run::move_to), with any variables that it needs.
///
/// ```
#[doc = include_str!("../doctest/run.txt")]
/// let newer = Manifest::from_yaml("{profile: support, vars: [region]}")?;
/// run.move_to(NewManifest::new(newer).var("region", "eu"), now)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewManifest {
    pub(super) manifest: Manifest,
    pub(super) inputs: Inputs,
}

impl NewManifest {
    /// A move to `manifest` that keeps the run's variables.
    pub fn new(manifest: Manifest) -> Self {
        Self { manifest, inputs: Inputs::default() }
    }

    /// Changes a variable or sets a new one, as [`SavedRun::var`] does.
    pub fn var<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Self {
        self.inputs.var(name, value);
        self
    }
}

impl From<Manifest> for NewManifest {
    fn from(manifest: Manifest) -> Self {
        Self::new(manifest)
    }
}

/// A snapshot to [`restore`](crate::Enforcer::restore).
///
/// ```
#[doc = include_str!("../doctest/run.txt")]
/// # run.add_secret("correct-horse-battery")?;
/// # let checkpoint = run.suspend(now)?;
/// # let snapshot = checkpoint.snapshot().bytes().to_vec();
/// # checkpoint.confirm();
/// let saved = SavedRun::new("run_1".parse()?, &snapshot).secret("correct-horse-battery");
/// let run = enforcer.restore(saved, now)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A snapshot covers a run and all its children. A restore needs:
///
/// | What | How |
/// |---|---|
/// | A snapshot younger than `runtime.snapshot_max_age_seconds` (30 days), by the root's manifest and each unfinished child's | Otherwise `run_expired`. `Enforcer::finish` still ends the run, and needs nothing in this table. |
/// | A revocation list that has been merged or confirmed | Otherwise each step is `policy_unavailable`. |
/// | Each secret that the run had | `SavedRun::secret`, or `forget_missing_secrets`. A snapshot holds none. |
/// | The manifest of each unfinished child | `SavedRun::child_manifest`. `Run::find` then gives the child. |
/// | The same manifest, by digest | Or else `move_to_new_manifest`. |
#[derive(Clone)]
#[must_use]
pub struct SavedRun<'a> {
    pub(super) id: RunId,
    pub(super) records: Vec<&'a [u8]>,
    /// The copy in memory that `records` follow, if they do not start with a base.
    pub(super) copy: Option<Arc<SharedTree>>,
    pub(super) inputs: Inputs,
    pub(super) child_manifests: Vec<Manifest>,
    pub(super) move_manifest: bool,
    pub(super) forget_secrets: bool,
    pub(super) after_crash: bool,
    /// Set by [`Enforcer::finish`](crate::Enforcer::finish). The run will decide nothing more.
    pub(super) to_finish: bool,
}

impl<'a> SavedRun<'a> {
    /// The snapshot that is stored for the run `id`. Another run's is refused.
    pub fn new(id: RunId, snapshot: &'a [u8]) -> Self {
        Self::from_records(id, [snapshot])
    }

    /// All the records that are stored for the run `id`, in order: a base, and then its deltas. See
    /// [`EnforcerOptions::deltas`](crate::EnforcerOptions::deltas).
    pub fn from_records<R: AsRef<[u8]> + ?Sized + 'a>(
        id: RunId,
        records: impl IntoIterator<Item = &'a R>,
    ) -> Self {
        Self {
            id,
            records: records.into_iter().map(AsRef::as_ref).collect(),
            copy: None,
            inputs: Inputs::default(),
            child_manifests: Vec::new(),
            move_manifest: false,
            forget_secrets: false,
            after_crash: false,
            to_finish: false,
        }
    }

    /// Registers a secret again. A snapshot contains none, and is refused until it has all that the run had.
    pub fn secret(mut self, secret: &str) -> Self {
        self.inputs.secret(secret);
        self
    }

    /// Restores even though some of the run's secrets are not registered again, as when one has been retired.
    pub fn forget_missing_secrets(mut self) -> Self {
        self.forget_secrets = true;
        self
    }

    /// Says that no process has had the run since it was last saved, as after a crash. That time then does not
    /// count toward its lifetime, and `run_restored` says so. The snapshot's age is checked as ever.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// let manifest = Manifest::from_yaml("{profile: p, runtime: {lifetime_seconds: 60}}")?;
    #[doc = include_str!("../doctest/restart.txt")]
    /// let snapshot = run.save(now)?.snapshot().bytes().to_vec();
    ///
    /// let next_day = now.saturating_add(Duration::from_secs(86_400));
    /// enforcer.revocations().confirm(next_day);
    /// let run = enforcer.restore(SavedRun::new("run_1".parse()?, &snapshot).after_crash(), next_day)?;
    /// assert!(run.check_running(next_day).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn after_crash(mut self) -> Self {
        self.after_crash = true;
        self
    }

    /// Gives `run_restored` the host's trace id. The run that is returned keeps it, as after
    /// [`Run::with_trace_id`](crate::Run::with_trace_id).
    pub fn trace_id(mut self, id: &str) -> Self {
        self.inputs.trace = Some(Trace::with(None, Some(id), None));
        self
    }

    /// Gives the manifest of a child that had not finished.
    pub fn child_manifest(mut self, manifest: Manifest) -> Self {
        self.child_manifests.push(manifest);
        self
    }

    /// Moves the run to the enforcer's manifest, if it was saved under another.
    ///
    /// It keeps what it has spent, and the requests and approvals of each tool whose rules are unchanged. An argument
    /// that no quota added up before counts from zero, and earlier calls keep the labels that the old manifest gave them.
    ///
    /// ```
    #[doc = include_str!("../doctest/run.txt")]
    /// # let checkpoint = run.suspend(now)?;
    /// # let snapshot = checkpoint.snapshot().bytes().to_vec();
    /// # checkpoint.confirm();
    /// let newer = enforcer.with_manifest(Manifest::from_yaml("{profile: support, tools: {allow: [lookup]}}")?);
    /// let saved = SavedRun::new("run_1".parse()?, &snapshot);
    /// assert!(newer.restore(saved.clone(), now).is_err());
    /// let run = newer.restore(saved.move_to_new_manifest(), now)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// The ledgers of a new `profile` start from zero. If the new manifest brings in a window for denials or repeats,
    /// or `repeats_per: turn`, earlier denials and successes are dated at the move.
    ///
    /// During a rolling deployment, let only the new replicas move runs. Otherwise runs move back and forth, and lose
    /// their approvals each time.
    pub fn move_to_new_manifest(mut self) -> Self {
        self.move_manifest = true;
        self
    }

    /// Changes a variable, or sets one that a new manifest lists. The change is logged, and reaches the
    /// children that inherited the variable.
    pub fn var<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Self {
        self.inputs.var(name, value);
        self
    }
}

impl std::fmt::Debug for SavedRun<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SavedRun")
            .field("id", &self.id)
            .field("bytes", &self.records.iter().map(|record| record.len()).sum::<usize>())
            .finish_non_exhaustive()
    }
}
