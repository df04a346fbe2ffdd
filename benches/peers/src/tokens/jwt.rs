//! jsonwebtoken: HS256, with six claims read into a struct.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use super::{Executor, GOOD, Grant, TTL_SECONDS};
use crate::host::NOW_SECONDS;

#[derive(Serialize, Deserialize)]
struct Claims {
    tenant: String,
    sub: String,
    run: String,
    tool: String,
    iat: u64,
    exp: u64,
}

pub struct Jwt {
    key: DecodingKey,
    validation: Validation,
}

impl Executor for Jwt {
    type Token = String;

    fn new() -> Self {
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
        jsonwebtoken::decode::<Claims>(token, &self.key, &self.validation).is_ok_and(|token| {
            let Claims { tenant, sub, run, tool, exp, .. } = &token.claims;
            [tenant, sub, run, tool] == [GOOD.tenant, GOOD.user, GOOD.run, GOOD.tool] && NOW_SECONDS < *exp
        })
    }
}
