//! jsonwebtoken: HS256, with six claims read into a struct, on each of its backends.

use std::cell::Cell;

use jsonwebtoken::crypto::{CryptoProvider, KeyUtils, aws_lc, rust_crypto};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use super::{Executor, GOOD, Grant, TTL_SECONDS};
use crate::host::NOW_SECONDS;

thread_local! {
    static BACKEND: Cell<&'static CryptoProvider> = const { Cell::new(&rust_crypto::DEFAULT_PROVIDER) };
}

/// A process can install only one backend. This one passes each use on to [`BACKEND`].
static SWITCH: CryptoProvider = CryptoProvider {
    signer_factory: |algorithm, key| (BACKEND.get().signer_factory)(algorithm, key),
    verifier_factory: |algorithm, key| (BACKEND.get().verifier_factory)(algorithm, key),
    key_utils: KeyUtils::new_unimplemented(),
};

pub type OnAwsLc = Jwt<true>;
pub type OnRustCrypto = Jwt<false>;

#[derive(Serialize, Deserialize)]
struct Claims {
    tenant: String,
    sub: String,
    run: String,
    tool: String,
    iat: u64,
    exp: u64,
}

pub struct Jwt<const AWS_LC: bool> {
    key: DecodingKey,
    validation: Validation,
}

impl<const AWS_LC: bool> Executor for Jwt<AWS_LC> {
    type Token = String;

    fn new() -> Self {
        // It fails only once it has been installed.
        let _ = SWITCH.install_default();
        // Its own check of `exp` reads the system's clock, which runfence is spared.
        let mut validation = Validation::new(Algorithm::HS256);
        validation.validate_exp = false;
        validation.validate_aud = false;
        validation.required_spec_claims.clear();
        Self { key: DecodingKey::from_secret(&GOOD.secret).unwrap(), validation }
    }

    fn mint(Grant { secret, tenant, user, run, tool, issued }: Grant) -> String {
        let [tenant, sub, run, tool] = [tenant, user, run, tool].map(str::to_owned);
        let claims = Claims { tenant, sub, run, tool, iat: issued, exp: issued + TTL_SECONDS };
        // Without `typ`, there is less to decode.
        let mut header = Header::new(Algorithm::HS256);
        header.typ = None;
        jsonwebtoken::encode(&header, &claims, &EncodingKey::from_secret(&secret).unwrap()).unwrap()
    }

    fn accepts(&self, token: &String) -> bool {
        BACKEND.set(if AWS_LC { &aws_lc::DEFAULT_PROVIDER } else { &rust_crypto::DEFAULT_PROVIDER });
        jsonwebtoken::decode::<Claims>(token, &self.key, &self.validation).is_ok_and(|token| {
            let Claims { tenant, sub, run, tool, exp, .. } = &token.claims;
            [tenant, sub, run, tool] == [GOOD.tenant, GOOD.user, GOOD.run, GOOD.tool] && NOW_SECONDS < *exp
        })
    }
}
