//! Damage is told apart from what a later release wrote.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use runfence::{ErrorKind, Keys, SavedRun, SpentApprovals};

use crate::data_support::snapshot;
use crate::lasting_store::verify_log;
use crate::support::{at, drain, enforcer, keys, start};

#[test]
fn only_a_higher_version_is_taken_for_a_later_release() {
    let kinds = [[99, 1], [0, 1], [1, 99]].map(|version_and_algorithm| {
        let mut bytes = snapshot(&start(""));
        bytes["rfsnap.".len()..][..2].copy_from_slice(&version_and_algorithm);
        enforcer("").restore(SavedRun::new("run_1".parse().unwrap(), &bytes), at(0)).unwrap_err().kind()
    });
    assert_eq!(kinds, [ErrorKind::LaterVersion, ErrorKind::BadSignature, ErrorKind::BadSignature]);
}

#[test]
fn a_key_with_bytes_after_its_secret_is_damaged_and_one_of_a_higher_version_is_later() {
    let file = keys().to_key_file();
    let encoded = file.strip_prefix("rfkey.").unwrap().split(' ').next().unwrap();
    let bytes = URL_SAFE_NO_PAD.decode(encoded).unwrap();
    let read = |bytes: &[u8]| Keys::from_key_file(&format!("rfkey.{}", URL_SAFE_NO_PAD.encode(bytes)));
    assert!(read(&bytes).is_ok());
    assert!(read(&[&bytes[..], &[0]].concat()).unwrap_err().to_string().contains("damaged"));
    assert_eq!(read(&[&[99], &bytes[1..]].concat()).unwrap_err().kind(), ErrorKind::LaterVersion);
}

#[test]
fn spent_approvals_of_a_later_version_are_refused() {
    let mut stored = serde_json::to_value(SpentApprovals::new()).unwrap();
    assert_eq!(std::mem::replace(&mut stored["version"], "2".into()), "1");
    assert!(serde_json::from_value::<SpentApprovals>(stored).is_err());
}

#[test]
fn a_bad_line_of_a_log_has_its_likely_cause() {
    let run = start("");
    run.finish(at(0));
    let log = drain(&run);
    let cause =
        |from: &str, to: &str| verify_log(&log.replace(from, to), &keys()).unwrap_err().message().to_owned();
    assert_eq!(
        cause(r#""version":1"#, r#""version":2"#),
        "the log has format version 2, and this release reads 1"
    );
    // Only on a run's first line could a wrong key explain it.
    assert!(cause("acme", "acne").ends_with("another log, or the key is not the one that signed it"));
    assert!(cause(r#""calls":0"#, r#""calls":1"#).ends_with("another log"));
}
