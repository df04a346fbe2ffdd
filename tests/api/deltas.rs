//! Records as deltas: what they cost, and that only the true history opens.

use runfence::{Error, ErrorKind, NewChild, Rule, Run, ToolCall, ToolResult, Verdict};
use serde_json::json;

use crate::deltas_store::{Process, Records};
use crate::support::{VerdictExt, at, manifest, new_run};

const POLICY: &str = "
tools:
  allow: [find, pay, mail]
  rules:
    find: {access: read}
    pay: {access: constrained_write}
    mail: {access: constrained_write, args: {to: {from: [{tool: find, within: true}]}}}
quotas: [{tools: [pay], sum: amount, max: 5000, per: tenant, window_seconds: 60}]
limits: {max_tool_calls: 5000, max_calls_per_turn: 5000}";

struct Host {
    process: Process,
    store: Records,
    run: Run,
    calls: u64,
}

impl Host {
    /// A run that has paid 1 this many times.
    fn paid(times: usize) -> Self {
        let process = Process::new(&manifest(POLICY));
        let run = process.enforcer.start(new_run("run_1"), at(0)).unwrap();
        let mut host = Self { process, store: Records::default(), run, calls: 0 };
        (0..times).for_each(|_| host.pay());
        host
    }

    /// One whose run and ledger each have at least three deltas, and room for another.
    fn with_deltas() -> Self {
        let mut host = Self::paid(20);
        host.step(|run| run.user_message(&"Hello. ".repeat(5000), at(0)).unwrap());
        host.pay();
        while host.ledger().len() != 4 {
            host.pay();
        }
        assert!(host.records().len() >= 4);
        host
    }

    fn step<T>(&mut self, step: impl FnOnce(&Run) -> T) -> T {
        self.process.step(&self.run, &mut self.store, at(0), || step(&self.run))
    }

    fn pay(&mut self) {
        self.calls += 1;
        let number = self.calls;
        let permit = self.step(|run| pay(run, number, 1).allowed());
        drop(self.step(|_| permit.succeed(ToolResult::text(format!("receipt {number}")), at(0)).unwrap()));
    }

    fn records(&self) -> Vec<&[u8]> {
        self.store.after("run_1", 0)
    }

    fn ledger(&self) -> Vec<&[u8]> {
        self.store.after(&self.run.ledger_keys()[0], 0)
    }

    fn load_ledger(&self, records: &[&[u8]]) -> Result<(), Error> {
        let mut copy = self.process.enforcer.ledger_copy(&self.run.ledger_keys()[0])?;
        records.iter().try_for_each(|record| copy.apply(record))
    }
}

fn pay(run: &Run, number: u64, amount: u64) -> Verdict {
    run.check_tool(ToolCall::from_value("pay", &json!({"amount": amount, "order": number})), at(0))
}

#[test]
fn the_bytes_written_for_a_call_do_not_grow_and_a_restore_reads_about_twice_the_base() {
    let mut host = Host::paid(0);
    let mut bytes_per_call = |calls: usize| {
        let before = host.store.bytes_written;
        for _ in 0..calls {
            host.pay();
            for records in [host.records(), host.ledger()] {
                let deltas = &records[1..records.len().max(2) - 1];
                assert!(deltas.iter().map(|delta| delta.len()).sum::<usize>() < records[0].len());
            }
        }
        (host.store.bytes_written - before) / calls
    };
    let (early, late) = (bytes_per_call(50), bytes_per_call(750));
    assert!(late < early * 3 / 2, "{early} bytes a call, and then {late}");
}

#[test]
fn a_delta_leaves_out_the_children_that_have_not_changed() {
    let mut host = Host::paid(1);
    for number in 0..20 {
        let child = NewChild::new(format!("child_{number}").parse().unwrap(), manifest(POLICY));
        host.step(|run| run.delegate(child, at(0)).unwrap().finish(at(0)));
    }
    (0..3).for_each(|_| host.pay());
    let delta = String::from_utf8_lossy(host.records().last().unwrap()).into_owned();
    assert!(delta.starts_with("rfsnapdelta.") && !delta.contains("child_"), "{delta}");
    assert!(host.process.restore(&host.records()).unwrap().find(&"child_19".parse().unwrap()).is_some());
}

#[test]
fn a_delta_that_is_dropped_repeated_reordered_swapped_or_altered_is_refused() {
    let (host, mut fork) = (Host::with_deltas(), Host::paid(0));
    // The same run and ledger, under the same key, with another history.
    fork.calls = 1000;
    while fork.ledger().len() < 2 || fork.records().len() < 2 {
        fork.pay();
    }
    type Open<'a> = &'a dyn Fn(&[&[u8]]) -> Result<(), Error>;
    let kinds: [(_, _, Open<'_>); 2] = [
        (host.records(), fork.records(), &|records| host.process.restore(records).map(drop)),
        (host.ledger(), fork.ledger(), &|records| host.load_ledger(records)),
    ];
    for (real, other, open) in kinds {
        let [base, one, two, three, ..] = real[..] else { panic!("too few deltas") };
        open(&[base, one, two, three]).unwrap();
        let out_of_place: [&[&[u8]]; 6] = [
            &[base, two],
            &[base, one, three],
            &[base, one, one],
            &[base, two, one],
            &[base, other[1]],
            &[other[0], one],
        ];
        for records in out_of_place {
            assert!(open(records).unwrap_err().to_string().contains("does not follow the record before it"));
        }
        assert!(open(&[one, two]).is_err());

        let mut altered = one.to_vec();
        altered[one.len() / 2] ^= 1;
        assert_eq!(open(&[base, &altered, two]).unwrap_err().kind(), ErrorKind::BadSignature);
    }
    assert!(host.process.restore(&[]).is_err());
    assert!(host.process.restore(&[host.records()[0], host.ledger()[1]]).is_err());
}

#[test]
fn a_ledger_that_lacks_its_last_delta_is_stale_to_a_run_that_has_seen_it() {
    let host = Host::with_deltas();
    let mut copy = host.process.enforcer.ledger_copy(&host.run.ledger_keys()[0]).unwrap();
    host.ledger()[..3].iter().for_each(|record| copy.apply(record).unwrap());
    let run = host.process.restore(&host.records()).unwrap();
    assert!(run.borrow_ledger(&mut copy).unwrap_err().to_string().contains("stale"));
    assert_eq!(pay(&run, 0, 1).denied(), Rule::PolicyUnavailable);

    assert!(copy.apply(host.ledger()[0]).unwrap_err().to_string().contains("stale"));
    copy.apply(host.ledger()[3]).unwrap();
    run.borrow_ledger(&mut copy).unwrap();
    let _permit = pay(&run, 0, 1).allowed();
}

#[test]
fn a_copy_refuses_another_ledgers_records() {
    let host = Host::paid(1);
    let mut copy = host.process.enforcer.ledger_copy(&"0".repeat(32)).unwrap();
    assert!(copy.apply(host.ledger()[0]).unwrap_err().to_string().contains("another user"));
    assert!(host.run.borrow_ledger(&mut copy).is_err());
    assert!(host.process.enforcer.ledger_copy("acme").is_err());
}

#[test]
fn charges_that_are_not_confirmed_leave_the_copy_and_close_the_run() {
    for saves in [false, true] {
        let mut host = Host::with_deltas();
        let left = 5000 - host.calls;
        host.process.lend(&host.run, &host.store);
        let permit = pay(&host.run, 0, left).allowed();
        let checkpoint = saves.then(|| host.run.save(at(0)).unwrap());
        host.process.take_back(&host.run);
        drop(checkpoint);
        assert!(permit.args().is_err() && host.run.save(at(0)).is_err());

        host.run = host.process.restore(&host.records()).unwrap();
        assert_eq!(host.step(|run| pay(run, 0, left + 1)).denied(), Rule::QuotaExceeded);
        let _permit = host.step(|run| pay(run, 0, left)).allowed();
        host.load_ledger(&host.ledger()).unwrap();
    }
}

#[test]
fn a_call_made_while_a_checkpoint_is_out_goes_into_the_next_delta() {
    let mut host = Host::with_deltas();
    let left = 5000 - host.calls;
    host.process.lend(&host.run, &host.store);
    let _first = pay(&host.run, 0, left - 7).allowed();
    let checkpoint = host.run.save(at(0)).unwrap();
    let _second = pay(&host.run, 0, 7).allowed();
    host.store.commit(checkpoint);
    host.store.commit(host.run.save(at(0)).unwrap());
    assert_eq!(host.ledger().len(), 6);

    host.process = Process::new(&manifest(POLICY));
    host.run = host.process.restore(&host.records()).unwrap();
    let rules = [7, 1].map(|amount| host.step(|run| pay(run, 0, amount)).denied());
    assert_eq!(rules, [Rule::DuplicateRequest, Rule::QuotaExceeded]);
}

#[test]
fn a_copy_of_a_run_is_reused_only_while_it_is_as_it_was_stored() {
    let mut host = Host::with_deltas();
    let none: [&[u8]; 0] = [];
    let reused = host.process.enforcer.restore(host.run.saved_with(none), at(0)).unwrap();
    let old = std::mem::replace(&mut host.run, reused);
    assert_eq!((pay(&old, 0, 1).denied(), old.reusable_sequence()), (Rule::RunClosed, None));
    assert_eq!(host.step(|run| pay(run, 1, 1)).denied(), Rule::DuplicateRequest);

    for saves in [false, true] {
        let run = host.process.restore(&host.records()).unwrap();
        assert!(run.reusable_sequence().is_some());
        run.user_message("Never stored", at(0)).unwrap();
        drop(saves.then(|| run.save(at(0)).unwrap()));
        assert_eq!(run.reusable_sequence(), None);
        let error = host.process.enforcer.restore(run.saved_with(none), at(0)).unwrap_err();
        assert!(error.to_string().contains("restore from all its records"), "{error}");
    }
}

#[test]
fn a_secret_that_is_registered_late_leaves_every_stored_record() {
    const SECRET: &str = "correct-horse-battery";
    let holds_secret = |host: &Host| String::from_utf8_lossy(&host.records().concat()).contains(SECRET);
    // The run still holds the first. It has forgotten the second, which only an old delta has.
    for in_message in [true, false] {
        let mut host = Host::with_deltas();
        if in_message {
            host.step(|run| run.user_message(SECRET, at(0)).unwrap());
        } else {
            let call = ToolCall::new("pay", r#"{"amount":1}"#).idempotency_key(SECRET);
            let permit = host.step(|run| run.check_tool(call, at(0)).allowed());
            drop(host.step(|_| permit.succeed(ToolResult::text(""), at(0)).unwrap()));
        }
        assert!(holds_secret(&host));
        host.step(|run| run.add_secret(SECRET).unwrap());
        assert!(!holds_secret(&host));
    }
}

#[test]
fn a_run_that_is_restored_from_a_base_alone_goes_on_with_a_delta() {
    let (process, mut store) = (Process::new(&manifest(POLICY)), Records::default());
    let run = process.enforcer.start(new_run("run_1"), at(0)).unwrap();
    run.user_message(&"Hello. ".repeat(5000), at(0)).unwrap();
    store.commit(run.suspend(at(0)).unwrap());
    let run = process.restore(&store.after("run_1", 0)).unwrap();
    assert!(!run.save(at(0)).unwrap().snapshot().is_base());
}

#[test]
fn a_copy_of_a_ledger_takes_the_base_that_it_has_again() {
    let host = Host::paid(1);
    let key = &host.run.ledger_keys()[0];
    let (mut copy, base) = (host.process.enforcer.ledger_copy(key).unwrap(), host.store.after(key, 0)[0]);
    assert_eq!([copy.apply(base), copy.apply(base)], [Ok(()), Ok(())]);
}
