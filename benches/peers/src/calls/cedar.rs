//! Cedar, with one policy set for each tool and all that does not depend on the call built beforehand.

use std::collections::{HashMap, HashSet};

use cedar_policy::{
    Authorizer, Context, Decision, Entities, Entity, EntityUid, PolicySet, Request, RestrictedExpression,
};
use serde::Deserialize;

use super::{Decider, TOOLS};
use crate::host::{TENANT, USER};

/// Reading a struct and building the context from pairs is twice as fast as `Context::from_json_str`.
#[derive(Deserialize)]
struct Args {
    shipment_id: Option<String>,
    order_id: Option<String>,
    tenant_id: Option<String>,
}

pub struct Cedar {
    authorizer: Authorizer,
    by_tool: HashMap<&'static str, (EntityUid, PolicySet)>,
    principal: EntityUid,
    resource: EntityUid,
    entities: Entities,
    /// Cedar keeps no state, so its host counts.
    calls: i64,
}

impl Cedar {
    pub fn new(budget: u64) -> Self {
        let by_tool = TOOLS.iter().map(|tool| {
            // Cedar has no regular expressions: `like` checks the prefix, and not the digits.
            let policy = format!(
                r#"permit(principal, action, resource) when {{
                    context.{} like "{}*" && context.tenant_id == principal.tenant && context.calls < {budget}
                }};"#,
                tool.id_argument, tool.prefix
            );
            (tool.name, (format!(r#"Action::"{}""#, tool.name).parse().unwrap(), policy.parse().unwrap()))
        });
        let principal: EntityUid = format!(r#"User::"{USER}""#).parse().unwrap();
        let tenant = ("tenant".to_owned(), RestrictedExpression::new_string(TENANT.to_owned()));
        let user = Entity::new(principal.clone(), HashMap::from([tenant]), HashSet::new()).unwrap();
        Self {
            authorizer: Authorizer::new(),
            by_tool: by_tool.collect(),
            principal,
            resource: r#"Service::"shipping""#.parse().unwrap(),
            entities: Entities::from_entities([user], None).unwrap(),
            calls: 0,
        }
    }
}

impl Decider for Cedar {
    fn allows(&mut self, tool: &str, args: &str) -> bool {
        let Some((action, policies)) = self.by_tool.get(tool) else { return false };
        let Ok(Args { shipment_id, order_id, tenant_id }) = serde_json::from_str(args) else { return false };
        let pairs = [("shipment_id", shipment_id), ("order_id", order_id), ("tenant_id", tenant_id)]
            .into_iter()
            .filter_map(|(name, value)| value.map(|text| (name, RestrictedExpression::new_string(text))))
            .chain([("calls", RestrictedExpression::new_long(self.calls))]);
        let context = Context::from_pairs(pairs.map(|(name, value)| (name.to_owned(), value))).unwrap();
        let request =
            Request::new(self.principal.clone(), action.clone(), self.resource.clone(), context, None)
                .unwrap();
        let allowed =
            self.authorizer.is_authorized(&request, policies, &self.entities).decision() == Decision::Allow;
        self.calls += i64::from(allowed);
        allowed
    }
}
