//! Identifiers, each a type of its own so that two cannot be swapped.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::names::is_tool_name;

const MAX_ID_BYTES: usize = 256;

fn check_id(what: &str, text: &str) -> Result<(), Error> {
    if text.is_empty() || text.len() > MAX_ID_BYTES {
        let found = text.len();
        return Err(Error::input(format!("{what} must be 1 to {MAX_ID_BYTES} bytes long, not {found}")));
    }
    if text.chars().any(char::is_control) {
        return Err(Error::input(format!("{what} must not contain a control character")));
    }
    Ok(())
}

#[inline]
fn check_tool(what: &str, text: &str) -> Result<(), Error> {
    if is_tool_name(text) {
        return Ok(());
    }
    Err(Error::input(format!("{what} must be 1 to 128 characters from A-Z a-z 0-9 _ - . / :")))
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $check:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            /// Validates `text` and makes an id of it. `str::parse` does the same.
            ///
            /// # Errors
            /// If `text` has a length or a character that this type does not allow.
            pub fn new(text: impl AsRef<str>) -> Result<Self, Error> {
                $check($what, text.as_ref())?;
                Ok(Self(text.as_ref().into()))
            }

            /// The text, as it was given.
            #[inline]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                Self::new(text)
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                Self::new(text)
            }
        }
    };
}

id!(
    /// The host's name for a run: 1 to 256 bytes, with no control character.
    RunId, "a run id", check_id
);
id!(
    /// The organisation that a run acts for: 1 to 256 bytes, with no control character.
    TenantId, "a tenant id", check_id
);
id!(
    /// A person, as a run's user or as an approver: 1 to 256 bytes, with no control character.
    UserId, "a user id", check_id
);
id!(
    /// A tool's name: 1 to 128 characters from `A-Z a-z 0-9 _ - . / :`.
    ToolName, "a tool name", check_tool
);

/// The tenant and user that a run acts for. Take both from the host's authentication, never from the model.
///
/// ```
/// # use runfence::*;
/// let subject = Subject::new("acme".parse()?, "u1".parse()?);
/// assert_eq!((subject.tenant().as_str(), subject.user().as_str()), ("acme", "u1"));
/// # Ok::<(), runfence::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    tenant: TenantId,
    user: UserId,
}

impl Subject {
    /// A user within a tenant.
    pub fn new(tenant: TenantId, user: UserId) -> Self {
        Self { tenant, user }
    }

    /// The tenant.
    pub fn tenant(&self) -> &TenantId {
        &self.tenant
    }

    /// The user.
    pub fn user(&self) -> &UserId {
        &self.user
    }
}

/// The number of a tool call within its run. It is `call_id` in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId(pub(crate) u64);

impl From<u64> for CallId {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl From<CallId> for u64 {
    fn from(id: CallId) -> Self {
        id.0
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
