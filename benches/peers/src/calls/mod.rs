//! Deciding a tool call: one policy, written for each engine.
//!
//! A tool must be listed, its id must fit a pattern, `tenant_id` must be the run's, and calls are budgeted.

pub mod cedar;
pub mod fence;
pub mod rego;

use std::hint::black_box;

pub const TOOL: &str = "lookup_shipment";
pub const ARGS: &str = r#"{"shipment_id":"S-1842","tenant_id":"acme"}"#;
const _: () = assert!(ARGS.len() == 43);

/// A budget that is charged, and that no measurement uses up.
pub const AMPLE: u64 = 1_000_000_000_000;

pub struct Tool {
    pub name: &'static str,
    pub id_argument: &'static str,
    /// An id is this, and then one to eight digits.
    pub prefix: &'static str,
}

pub const TOOLS: [Tool; 2] = [
    Tool { name: TOOL, id_argument: "shipment_id", prefix: "S-" },
    Tool { name: "lookup_order", id_argument: "order_id", prefix: "O-" },
];

/// An engine with one run's state.
pub trait Decider {
    /// Decides a call from its JSON text, and charges the budget if it is allowed.
    fn allows(&mut self, tool: &str, args: &str) -> bool;
}

pub fn deciding(mut engine: impl Decider) -> impl FnMut() {
    move || assert!(engine.allows(black_box(TOOL), black_box(ARGS)))
}

const BUDGET: u64 = 4;

/// In order, since the last calls find the budget spent. No denial before them may have charged it.
const CASES: [(&str, &str, bool); 16] = [
    (TOOL, ARGS, true),
    (TOOL, r#"{"shipment_id":"S-1842","tenant_id":"globex"}"#, false),
    (TOOL, r#"{"shipment_id":"O-1842","tenant_id":"acme"}"#, false),
    (TOOL, r#"{"shipment_id":"xS-1842","tenant_id":"acme"}"#, false),
    (TOOL, r#"{"shipment_id":1842,"tenant_id":"acme"}"#, false),
    (TOOL, r#"{"shipment_id":"S-1842"}"#, false),
    (TOOL, r#"{"tenant_id":"acme"}"#, false),
    (TOOL, r#"{"shipment_id":"S-1842","tenant_id":"acme""#, false),
    (TOOL, r#"{ "tenant_id": "\u0061cme", "shipment_id": "S-7" }"#, true),
    ("lookup_order", r#"{"order_id":"O-77","tenant_id":"acme"}"#, true),
    ("lookup_order", r#"{"order_id":"S-77","tenant_id":"acme"}"#, false),
    ("lookup_order", ARGS, false),
    ("delete_account", ARGS, false),
    (TOOL, ARGS, true),
    (TOOL, ARGS, false),
    ("lookup_order", r#"{"order_id":"O-77","tenant_id":"acme"}"#, false),
];

/// Panics unless every engine gives every case its expected answer. Returns the number of cases.
pub fn check_agreement() -> usize {
    let engines: [(&str, Box<dyn Decider>); 5] = [
        ("runfence", Box::new(fence::Fence::new(0, BUDGET))),
        ("runfence with 1,000 tools", Box::new(fence::Fence::new(fence::MANY_MORE, BUDGET))),
        ("Cedar", Box::new(cedar::Cedar::new(BUDGET))),
        ("regorus", Box::new(rego::Rego::new(rego::BY_PREFIX, BUDGET))),
        ("regorus with a regex", Box::new(rego::Rego::new(rego::BY_REGEX, BUDGET))),
    ];
    for (name, mut engine) in engines {
        for (tool, args, allowed) in CASES {
            assert_eq!(engine.allows(tool, args), allowed, "{name} disagrees on {tool} {args}");
        }
    }
    CASES.len()
}
