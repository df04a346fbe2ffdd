//! Biscuit: one Ed25519 block that holds one fact, and a policy that is parsed beforehand.

use std::time::Duration;

use biscuit_auth::{Algorithm, AuthorizerBuilder, AuthorizerLimits, Biscuit, KeyPair, PrivateKey, PublicKey};

use super::{Executor, GOOD, Grant, TTL_SECONDS};
use crate::host::NOW_SECONDS;

pub struct Biscuits {
    root: PublicKey,
    authorizer: AuthorizerBuilder,
}

fn key_pair(secret: &[u8]) -> KeyPair {
    KeyPair::from(&PrivateKey::from_bytes(secret, Algorithm::Ed25519).unwrap())
}

fn fact(Grant { tenant, user, run, tool, .. }: Grant, expires: &str) -> String {
    format!(r#"grant("{tenant}", "{user}", "{run}", "{tool}", {expires})"#)
}

impl Executor for Biscuits {
    type Token = String;

    fn new() -> Self {
        let policy = format!("allow if {}, {NOW_SECONDS} < $expires;", fact(GOOD, "$expires"));
        // By default it gives up after a millisecond, which a busy machine can take.
        let limits = AuthorizerLimits { max_time: Duration::from_secs(60), ..AuthorizerLimits::default() };
        let authorizer = AuthorizerBuilder::new().code(policy).unwrap().set_limits(limits);
        Self { root: key_pair(&GOOD.secret).public(), authorizer }
    }

    fn mint(grant: Grant) -> String {
        let block = Biscuit::builder().fact(fact(grant, &(grant.issued + TTL_SECONDS).to_string()).as_str());
        block.unwrap().build(&key_pair(&grant.secret)).unwrap().to_base64().unwrap()
    }

    fn accepts(&self, token: &String) -> bool {
        Biscuit::from_base64(token, self.root)
            .and_then(|token| self.authorizer.clone().build(&token)?.authorize())
            .is_ok()
    }
}
