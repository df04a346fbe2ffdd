//! The exact bounds of what provenance keeps, which the public API shows only roughly.

use super::*;
use crate::Manifest;

const SOURCE: Fingerprint = Fingerprint([1; 16]);

fn used(value: &str) -> Used {
    Used { member: 0, source: SOURCE, value: value.to_owned(), base: None, through: None }
}

fn voucher(bytes: usize) -> Voucher {
    Voucher {
        member: 0,
        source: SOURCE,
        values: "a".repeat(bytes - OVERHEAD),
        args: String::new(),
        written: 0,
    }
}

#[test]
fn a_write_or_a_voucher_alone_is_worth_storing() {
    let (mut written, mut vouched) = (Provenance::default(), Provenance::default());
    written.add_write(Some("a".to_owned()));
    vouched.add_voucher(voucher(300));
    assert!(Provenance::default().is_blank() && !written.is_blank() && !vouched.is_blank());
}

#[test]
fn the_journal_is_given_up_past_its_bound() {
    let mut provenance = Provenance::default();
    provenance.track();
    provenance.record_seen(&ToolName::new("look").unwrap(), ["a"].into_iter());
    provenance.add_used(vec![used("ab")]);
    let rest = MAX_JOURNAL_BYTES - 8 * OVERHEAD - 66 - OVERHEAD;
    provenance.note(|| ProvenanceChange::Write(Some("a".repeat(rest))));
    assert_eq!(provenance.changes().map(<[_]>::len), Some(3));
    provenance.record_message(None);
    assert_eq!(provenance.changes(), None);
}

#[test]
fn texts_that_just_fit_are_not_cut() {
    let texts = format!("a{SEPARATOR}b{SEPARATOR}");
    assert_eq!([8, 7].map(|bound| excess(&texts, bound)), [0, 4]);
}

#[test]
fn the_older_half_of_the_writes_is_folded_once_they_pass_their_bound() {
    let (mut provenance, quarter) = (Provenance::default(), " ".repeat(MAX_RECENT_BYTES / 4 - 3) + SEPARATOR);
    let kept = [(); 5].map(|()| {
        provenance.add_write(Some(quarter.clone()));
        provenance.written.len() / quarter.len()
    });
    assert_eq!(kept, [1, 2, 3, 4, 2]);
}

#[test]
fn values_in_use_are_kept_once_each_up_to_their_bound() {
    let (mut provenance, half) =
        (Provenance::default(), |letter: &str| letter.repeat(MAX_RECENT_BYTES / 2 - 64));
    let kept = [half("a"), half("b"), half("b"), "c".to_owned()].map(|value| {
        provenance.add_used(vec![used(&value)]);
        provenance.used.iter().map(|used| &used.value[..1]).collect::<String>()
    });
    assert_eq!(kept, ["a", "ab", "ab", "bc"]);
}

#[test]
fn a_call_notes_256_values_of_up_to_2048_bytes() {
    let search = Search::default();
    search.note(used(&"a".repeat(MAX_USED_BYTES + 1)));
    assert!(search.vouched.borrow().is_empty());
    (0..257).for_each(|_| search.note(used(&"a".repeat(MAX_USED_BYTES))));
    assert_eq!(search.vouched.borrow().len(), 256);
}

#[test]
fn a_voucher_may_fill_the_store() {
    let is_lost = |bytes| {
        let mut provenance = Provenance::default();
        provenance.add_voucher(voucher(bytes));
        provenance.sources_lost
    };
    assert_eq!([MAX_STORE_BYTES, MAX_STORE_BYTES + 1].map(is_lost), [false, true]);
}

#[test]
fn only_a_number_is_also_spelled_without_its_exponent() {
    let spellings = |text, is_string| Sought { text, is_string }.spellings().len();
    assert_eq!([spellings("-1e+21", false), spellings("-1e+21", true), spellings("true", false)], [2, 1, 1]);
}

fn source(condition: &str) -> Arc<Source> {
    let rule = format!("{{args: {{to: {{from: [{{tool: t, field: a{condition}}}]}}}}}}");
    let yaml = format!("{{profile: p, vars: [v], tools: {{allow: [t], rules: {{t: {rule}}}}}}}");
    Manifest::from_yaml(&yaml).unwrap().policy().sources[0].clone()
}

#[test]
fn a_search_pays_for_the_variables_only_if_its_source_reads_them() {
    let is_charged = |condition| {
        let search = Search::default();
        Asker { member: 0, vars: None, sources: &[] }.key(&source(condition), &search).unwrap();
        search.allowance.get() < MAX_SEARCH_BYTES
    };
    assert_eq!(["", ", where: {b: {equals: {var: v}}}"].map(is_charged), [false, true]);
}

#[test]
fn a_use_before_a_move_speaks_only_for_its_own_run_source_and_value() {
    let source = source("");
    let excused = |earlier: Used| {
        let provenance =
            Provenance { used: [Used { through: Some(9), ..earlier }].into(), ..Provenance::default() };
        let asker = Asker { member: 0, vars: None, sources: &[] };
        provenance.last_use_before_move(&used("a"), &source, asker, &Search::default()).unwrap()
    };
    let kin = |value| Used { base: Some(source.base), ..used(value) };
    assert_eq!([kin("a"), kin("b"), used("a"), Used { member: 1, ..kin("a") }].map(excused), [9, 0, 0, 0]);
}
