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
//!
//! # Details of the format
//!
//! The manual's page `docs/first-manifest.md` lists the keys and steps. These details complete it.
//!
//! - These are errors: a key that belongs to another kind of step, two kinds in one step, an unknown rule in `expect`,
//!   a label or run that no step of the case defines, and a first run that cannot start. Words such as `allow` may be
//!   in any letter case.
//! - A case without a `name` is `case 1`, `case 2` and so on. A `start` without an `id` gets the next free one of
//!   `run_2`, `run_3` and so on. A `delegate` needs only `manifest`.
//! - A step that decides nothing reports `allow`. So does one that observe mode lets through, which also shows what
//!   would have denied it. A step without `expect` can fail only by `expect_result`.
//! - Numbers keep all their digits, and fractions of a second are exact. A negative `cost` counts as none. The size of
//!   a `result` is that of its compact JSON. `result_bytes` allocates nothing, and beside `error` it is the size of
//!   that text.
//! - After `on_hold: approve`, a step with `expect` fails if the call is then denied or its result is withheld.
//! - An open call stays open until it is settled, or its run is suspended or ends. `settle` on an unknown call says
//!   that it succeeded, or with `fails` that it did not. A result or an `error` is then checked as a late one.
//! - A `redirect` is made in the run that made the request. After a `suspend`, that request is first made again.
//! - `user` goes to the root of the current run's tree, and `move` moves that root while it is live.
//! - The run is told of an edit at once, and the label's later votes are for the edited arguments.
//! - `present` verifies the credential that was minted when the call was allowed. `tamper: true` changes one character
//!   of it.
//! - A `charge` past a cap still counts, and the step is `spend_budget_exhausted`. A `kill` has no end.
//! - `suspend` and `crash` save the current run's tree to bytes, and restore it in a new enforcer with the same keys,
//!   revocations and ledgers. The case's other runs go on ageing. After `crash`, credentials stay good.
//! - A label from `as` lasts for the whole case, across runs, and stands for the latest call that took it. Its
//!   approvals stay if that call has the same label in `with`, or gets the same request again.
//!
//! A step that cannot be taken reports a denial:
//!
//! | Step | Rule |
//! |---|---|
//! | `withdraw` with nothing to end; `approve`, `reject` or `with`, where the label's call gave no request | `approval_invalid` |
//! | `present`, where it gave no permit | `credential_invalid` |
//! | `via`, where the call is not open; `settle`, where it is not unknown either; a `label` that the manifest lacks | `request_not_allowed` |
//! | `redirect`, with nothing to follow | `url_malformed` |
//! | A `start`, `delegate` or restore that is refused, and each later step of that run | The refusal's own rule, such as `run_expired` for an old snapshot, or else `run_closed` |
//!
//! # Limits
//!
//! | What | Limit |
//! |---|---|
//! | The file | 16 MiB, 256 levels |
//! | What aliases add | 1,048,576 values and 16 MiB |
//! | A YAML step in braces | 400,000 tokens. A larger one needs indentation, or JSON |
//!
//! Time is linear in the number of steps, except for stored runs. As in a real host, a stored run is saved whole at
//! each step, so its steps slow down as it remembers more writes. A run is stored from its first `suspend`, or from
//! its start if the case suspends and has a per-user or per-tenant quota.

mod calls;
mod case;
pub(crate) mod defaults;
mod file;
mod load;
mod memory;
mod play;
mod report;
mod requests;
mod runs;

pub use self::case::VerdictKind;
pub use self::file::Scenario;
pub use self::play::Runner;
pub use self::report::{CaseReport, StepReport};
