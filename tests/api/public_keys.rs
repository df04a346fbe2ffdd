//! Ed25519: whoever only verifies holds only public keys, and can forge nothing.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use runfence::{
    ApprovalService, Binder, Credential, Enforcer, ErrorKind, Expected, Keys, Purpose, Revocation,
    Revocations, Rule, Run, SpentApprovals, ToolCall, Verifier,
};

use crate::support::{VerdictExt, approver, at, confirmed_list, manifest, new_run, subject};

const MANIFEST: &str = "tools: {allow: [look, pay], rules: {pay: {access: write}}}";

fn root() -> Keys {
    Keys::ed25519("k1", &[7; 32]).unwrap()
}

/// The keys for `purposes`, by way of a key file.
fn only(keys: &Keys, purposes: &str) -> Keys {
    let purposes: Vec<Purpose> = purposes.split(',').map(|purpose| purpose.parse().unwrap()).collect();
    Keys::from_key_file(&keys.only(&purposes).unwrap().to_key_file()).unwrap()
}

fn public(purposes: &str) -> Keys {
    Keys::from_key_file(&only(&root(), purposes).public().unwrap().to_key_file()).unwrap()
}

fn start(keys: &Keys) -> Run {
    Enforcer::new(manifest(MANIFEST), keys).unwrap().start(new_run("run_1"), at(0)).unwrap()
}

fn credential(keys: &Keys) -> Credential {
    start(keys).check_tool(ToolCall::new("look", "{}"), at(0)).allowed().credential().unwrap()
}

pub fn refusal(keys: &Keys, list: &Revocations, credential: &Credential) -> Option<Rule> {
    let (subject, run, tool) = (subject("acme", "u1"), "run_1".parse().unwrap(), "look".parse().unwrap());
    let expected = Expected::new().subject(&subject).run(&run).tool(&tool);
    let verified = Verifier::new(keys, list).unwrap().verify(credential, expected, at(0));
    verified.into_result().err().map(|denial| denial.rule())
}

fn revoking_everything() -> Revocations {
    let list = confirmed_list();
    list.revoke(Revocation::everything(), at(0));
    list
}

#[test]
fn an_executor_verifies_credentials_and_lists_and_can_sign_neither() {
    let (executor, list) = (public("credential,revocation"), confirmed_list());
    assert_eq!(refusal(&executor, &list, &credential(&root())), None);
    list.merge(&revoking_everything().export(&root()).unwrap(), &executor, at(0)).unwrap();
    assert_eq!(refusal(&executor, &list, &credential(&root())), Some(Rule::CredentialRevoked));

    let refused = revoking_everything().export(&executor).unwrap_err();
    assert!(refused.to_string().contains("public keys, which cannot sign"), "{refused}");
    let with_the_rest = executor.and(only(&root(), "approval,request,snapshot,log")).unwrap();
    assert_eq!(Enforcer::new(manifest(MANIFEST), &with_the_rest).unwrap_err().kind(), ErrorKind::Key);
}

#[test]
fn one_tools_key_is_public_and_verifies_only_that_tool() {
    let (credential, list) = (credential(&root()), confirmed_list());
    assert!(only(&root(), "credential:look").to_key_file().starts_with("rfpub."));
    assert_eq!(refusal(&only(&root(), "credential:look"), &list, &credential), None);
    assert_eq!(refusal(&only(&root(), "credential:pay"), &list, &credential), Some(Rule::CredentialInvalid));
}

#[test]
fn an_enforcer_asks_and_cannot_grant_and_a_service_grants_and_cannot_ask() {
    let (enforcer, service) = (only(&root(), "request,snapshot,credential,log"), only(&root(), "approval"));
    assert_eq!(ApprovalService::new(&enforcer).unwrap_err().kind(), ErrorKind::Key);
    let with_the_rest = service.clone().and(only(&root(), "snapshot,credential,log")).unwrap();
    assert_eq!(Enforcer::new(manifest(MANIFEST), &with_the_rest).unwrap_err().kind(), ErrorKind::Key);

    let (run, service) = (start(&enforcer), ApprovalService::new(&service).unwrap());
    let request = service.open(run.check_tool(ToolCall::new("pay", "{}"), at(0)).held().token()).unwrap();
    let approvals = [service.grant(&request, &approver("lead"), at(0)).unwrap()];
    assert_eq!(run.check_tool(ToolCall::new("pay", "{}").approvals(&approvals), at(0)).complete(at(0)), None);
}

#[test]
fn a_binder_with_public_keys_redeems_and_cannot_grant() {
    let (lead, redeemer) = ("lead".parse().unwrap(), Binder::new(&public("approval")).unwrap());
    assert_eq!(redeemer.grant("pay", &50, &lead, at(0)).unwrap_err().rule(), Rule::ApprovalInvalid);
    let approvals = [Binder::new(&root()).unwrap().grant("pay", &50, &lead, at(0)).unwrap()];
    assert_eq!(redeemer.redeem("pay", &50, &approvals, &mut SpentApprovals::new(), at(0)).unwrap(), [lead]);
}

#[test]
fn a_token_of_one_algorithm_never_verifies_as_the_other() {
    let (hmac, list) = (Keys::new("k1", &[7; 32]).unwrap(), confirmed_list());
    assert_eq!(refusal(&hmac, &list, &credential(&root())), Some(Rule::CredentialInvalid));
    assert_eq!(refusal(&root(), &list, &credential(&hmac)), Some(Rule::CredentialInvalid));

    // The classic forgery: the public key, which anyone has, is used as an HMAC secret.
    let file = public("revocation").to_key_file();
    let bytes = BASE64.decode(file.strip_prefix("rfpub.").unwrap().split(' ').next().unwrap()).unwrap();
    let as_hmac = format!("rfkey.{}", BASE64.encode([&[1], &bytes[2..]].concat()));
    let forged = revoking_everything().export(&Keys::from_key_file(&as_hmac).unwrap()).unwrap();
    for keys in [root(), public("revocation")] {
        let refused = list.merge(&forged, &keys, at(0)).unwrap_err();
        assert!(refused.to_string().contains("signed with HMAC, and the key k1 is for Ed25519"), "{refused}");
    }
    assert!(list.is_empty());
}

#[test]
fn no_changed_or_shortened_list_verifies() {
    let (signed, executor) = (revoking_everything().export(&root()).unwrap(), public("revocation"));
    let list = Revocations::new();
    for place in 0..signed.len() {
        let mut changed = signed.clone();
        changed[place] ^= 3;
        assert!(list.merge(&changed, &executor, at(0)).is_err(), "byte {place}");
        assert!(list.merge(&signed[..place], &executor, at(0)).is_err(), "{place} bytes");
    }
    assert!(list.is_empty());
}

#[test]
fn rotating_from_hmac_keeps_old_tokens_good_and_gives_out_no_hmac_secret() {
    let old = Keys::new("old", &[8; 32]).unwrap();
    let (both, list) = (root().and(old.clone()).unwrap(), confirmed_list());
    assert_eq!(refusal(&both, &list, &credential(&old)), None);
    assert_eq!(refusal(&both.public().unwrap(), &list, &credential(&both)), None);
    assert!(both.public().unwrap().to_key_file().lines().all(|line| line.starts_with("rfpub.")));
}

#[test]
fn two_keys_with_one_id_must_be_halves_of_each_other() {
    assert!(root().and(public("revocation")).is_ok() && public("revocation").and(root()).is_ok());
    let other = Keys::ed25519("k1", &[8; 32]).unwrap();
    assert!(root().and(other.public().unwrap()).is_err() && other.public().unwrap().and(root()).is_err());
    assert!(root().and(Keys::new("k1", &[7; 32]).unwrap()).is_err());
}

#[test]
fn keys_say_whether_any_is_ed25519_and_a_public_key_may_come_before_its_secret() {
    assert!(root().has_ed25519() && !crate::support::keys().has_ed25519());
    assert!(public("credential").and(only(&root(), "credential")).is_ok());
}

#[test]
fn a_key_of_this_version_with_another_algorithm_is_damaged() {
    let file = root().to_key_file();
    let mut bytes = BASE64.decode(file.strip_prefix("rfkey.").unwrap().split(' ').next().unwrap()).unwrap();
    bytes[1] = 99;
    let error = Keys::from_key_file(&format!("rfkey.{}", BASE64.encode(bytes))).unwrap_err();
    assert!(error.to_string().contains("damaged"), "{error}");
}
