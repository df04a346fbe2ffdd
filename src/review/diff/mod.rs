//! `runfence diff`: what a new manifest allows that an old one does not, and the reverse.

mod arguments;
mod contrast;
mod entries;
mod gap;
mod listing;
mod model_spend;
mod network;
mod paths;
mod quotas;
mod remainder;
mod replies;
mod report;
mod rules;
mod settings;
mod witness;

use foldhash::{HashMap, HashSet};

use self::gap::{Category, Gap, Side, shown};
pub use self::report::{Answer, Change, Diff, Effect, Witness};
use self::witness::Search;
use super::lines::Lines;
use super::proof::{Effort, Prover, Shrunk};
use crate::manifest::Manifest;

/// Compares what two manifests allow. A change that cannot be proven harmless counts as widening.
///
/// It searches for a [`Witness`] to each widening, which takes far longer than a decision. Call it when a manifest
/// changes, and not for each run.
///
/// ```
/// use runfence::{Manifest, review};
///
/// let old = Manifest::from_yaml("profile: support\ntools: {allow: [lookup]}")?;
/// let new = Manifest::from_yaml("profile: support\ntools: {allow: [lookup, refund]}")?;
/// assert!(review::diff(&old, &new).widens);
/// assert!(!review::diff(&new, &old).widens);
/// # Ok::<(), runfence::LoadError>(())
/// ```
///
/// # What it promises
///
/// If nothing widens, then from the same history no request fares better under `new`. From worst to best, a request is
/// denied, held for a larger quorum, held for a smaller one, or allowed. Nor does the model see more of any result.
///
/// "The same history" leaves out what `new` refuses. If `new` refuses a call that `old` allowed, a run under `new`
/// keeps that call's budget and never gets its labels, so it may later be allowed something that the run under `old`
/// is refused. That is not a widening: `old` allows it too, to an agent that never makes the refused call. So `old`
/// allows in full any sequence that `new` allows in full.
///
/// The promise is about one manifest. It leaves out a run's fixed bounds on state, and what a parent's `access: read`
/// means for a `from` in a child's manifest.
///
/// # What counts as widening
///
/// | Part | Besides a longer allowlist, or a higher or missing limit |
/// |---|---|
/// | Denylists | Any entry that is gone, even if nothing allows it today. Observe mode or a later wildcard would. |
/// | Arguments | A wildcard rule that makes an argument known. A required argument that is gone, since calls without it now pass. |
/// | `when`, `not` | Catching less. They also catch what they cannot judge, so dropping `type: integer` from one widens. So does a shorter list of paths or hosts, where they test `path` or `url`. |
/// | `from` | `links: same_host` that becomes `all`. Any change of `within`: a search finds no blank value and no whole object, which `within: false` vouches for. |
/// | `argv` | A new order that lets another entry decide a command. |
/// | Approvals | A denial that becomes a hold, a lower quorum, a longer `ttl_seconds` or `wait_seconds`, `skip`. |
/// | Access | A `write` or `constrained_write` that becomes `read` or undeclared, which loses its guard against repeats. Between the two, only the approval counts. A `read` that becomes a write: the engine guards it more closely, but the agent is now declared to change something. A new `read`, where results vouch for values. |
/// | `remember` | It is added, it pins fewer arguments, or it pins one more that needs a source. |
/// | Rules | One that is gone while a wildcard or observe mode still admits its tool. A lower `cost` under `max_spend`. A dropped pin, label, `output.fields` or `output.bind`. |
/// | Network | Under `default: allow`, an entry that is gone. Adding one there narrows. An `inject` that is new or changed, or that covers more requests. |
/// | Paths | A listed path that lifts a sensitive one. A new or changed `working_directory`. |
/// | Variables | A variable may be any number, so a bound that becomes or stops being `{var: NAME}` changes both ways. A cap in `model_spend` is compared as a quota is. |
/// | Ledgers | A new `profile`, or another `per`, for a quota per user or tenant: its ledger starts from zero. |
/// | The rest | A longer-lived credential or snapshot, a shorter `bind_to` or `vars`, a bigger or persistent sandbox, a toolchain or a variable in it, a log without payloads, a larger log buffer. |
///
/// It cannot tell two patterns apart, nor compare a literal with a variable or fact. Manifests that need more than
/// 2^26 comparisons get "may widen". An edit that both widens and narrows is listed as widening. A witness has at most
/// 256 steps, and some widenings have none, such as more memory.
///
/// # Categories
///
/// | `category` | When |
/// |---|---|
/// | `read_to_write` | A `read` tool writes; a first writing tool, method or path; a readable path becomes writable. |
/// | `first_wildcard` | The first wildcard among the tools, the hosts or the link hosts. |
/// | `approval_removed` | An approval, a holding condition or a `from` is gone; `always` becomes `unless`; `skip` is on. |
/// | `denial_to_hold` | A person can now approve what nobody could. |
/// | `limit_removed` | A limit or a quota is gone. |
/// | `open_egress` | `default: allow`, a host that falls under it, or `link_hosts: any`. |
/// | `private_network` | Private addresses or cloud metadata. |
/// | `enforcement_off` | Observe mode is on. |
pub fn diff(old: &Manifest, new: &Manifest) -> Diff {
    let changes = changes(old, new);
    Diff { widens: changes.iter().any(|change| change.effect <= Effect::MayWiden), changes }
}

/// Every change from `old` to `new`, the widenings first.
fn changes(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let lines = (Lines::new(old), Lines::new(new));
    let change = |effect, was: Side, is: Side, detail| {
        let line = |side: &Side, lines: &Lines| {
            [&side.entry, &side.key].into_iter().flatten().find_map(|key| lines.exact(key))
        };
        let (old_line, new_line) = (line(&was, &lines.0), line(&is, &lines.1));
        let [old, new] = shown([&was, &is]);
        let key = is.key.or(was.key).unwrap_or_default();
        // A key such as `other_args` can change without being written in either.
        let new_line = new_line.or(old_line.is_none().then(|| lines.1.nearest(&key)));
        Change { effect, category: None, key, old_line, new_line, old, new, detail, witness: None }
    };
    let effort = Effort::new();
    let (widenings, mut narrowings) =
        if old == new { Default::default() } else { both_ways(old, new, &effort) };
    let gaps = || widenings.iter().chain(&narrowings);
    let explained = gaps().flat_map(|gap| [&gap.strict.key, &gap.loose.key]).flatten();
    let mut changes: Vec<_> = remainder::changes(old, new, explained, !effort.is_spent())
        .into_iter()
        .map(|(was, is, detail)| change(Effect::Neutral, was, is, detail))
        .collect();

    // An edit that goes both ways is one change, and it widens.
    let widened: HashSet<_> = widenings.iter().map(|gap| (&gap.strict.key, &gap.loose.key)).collect();
    narrowings.retain(|gap| !widened.contains(&(&gap.loose.key, &gap.strict.key)));
    for Gap { strict, loose, what, .. } in narrowings {
        changes.push(change(Effect::Narrows, loose, strict, format!("No longer allows {what}.")));
    }

    let search = Search::new(old, new);
    for gap in widenings {
        let witness = search.as_ref().and_then(|search| search.find(&gap.leads, &gap.blame));
        let (what, category) = (&gap.what, gap.category.map(Category::as_str));
        let (effect, detail) = match (&witness, gap.doubt) {
            (Some(_), _) => (Effect::Widens, format!("Now allows {what}.")),
            (None, Some(doubt)) => (
                Effect::MayWiden,
                format!("Cannot tell whether it now allows {what}: {doubt}. That counts as widening."),
            ),
            (None, None) if gap.leads.is_empty() => {
                (Effect::Widens, format!("Now allows {what}. No request can show that."))
            }
            (None, None) => (Effect::Widens, format!("Now allows {what}. No witness was found.")),
        };
        changes.push(Change { category, witness, ..change(effect, gap.strict, gap.loose, detail) });
    }
    changes.sort_by_key(|change| (change.effect, change.new_line.or(change.old_line)));
    changes
}

/// The widenings and the narrowings.
fn both_ways(old: &Manifest, new: &Manifest, effort: &Effort) -> (Vec<Gap>, Vec<Gap>) {
    let reach = |strict, loose| (paths::gaps(strict, loose, effort), network::gaps(strict, loose, effort));
    let (wider, narrower) = (reach(old, new), reach(new, old));
    let shrunk = |(paths, network): &(Vec<Gap>, Vec<Gap>)| Shrunk {
        paths: !paths.is_empty(),
        network: !network.is_empty(),
        sources: rules::vouching_differs(old.policy(), new.policy()),
    };
    let (lost, gained) = (shrunk(&narrower), shrunk(&wider));
    let one_way = |strict: &Manifest, loose: &Manifest, shrunk, (mut gaps, network): (Vec<Gap>, Vec<Gap>)| {
        gaps.extend(network);
        gaps.extend(settings::gaps(strict, loose));
        gaps.extend(network::beyond_urls(strict, loose, effort));
        gaps.extend(model_spend::gaps(strict.policy(), loose.policy(), effort));
        gaps.extend(quotas::gaps(strict.policy(), loose.policy(), effort));
        gaps.extend(listing::gaps(strict, loose, &Prover::new(strict.policy(), shrunk, effort), effort));
        merged(gaps)
    };
    let mut widenings = one_way(old, new, lost, wider);
    if effort.is_spent() {
        widenings.push(
            Gap::at("profile", "more than is listed here").doubt("the manifests are too large to compare"),
        );
    }
    (widenings, one_way(new, old, gained, narrower))
}

/// A wildcard rule has the same gap for each tool that it matches.
fn merged(gaps: Vec<Gap>) -> Vec<Gap> {
    const MAX_LEADS: usize = 16;
    let (mut places, mut distinct) = (HashMap::default(), Vec::<Gap>::new());
    for gap in gaps {
        let identity = (gap.strict.key.clone(), gap.loose.key.clone(), gap.what.clone());
        let place = *places.entry(identity).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some(first) if first.leads.len() < MAX_LEADS => first.leads.extend(gap.leads),
            Some(_) => {}
            None => distinct.push(gap),
        }
    }
    distinct
}
