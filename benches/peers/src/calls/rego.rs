//! regorus, compiled for its virtual machine, with the tools in a data table and one machine reused.

use regorus::languages::rego::compiler::Compiler;
use regorus::rvm::vm::RegoVM;
use regorus::{Engine, Value};
use serde_json::json;

use super::{Decider, TOOLS};
use crate::host::TENANT;

/// As much of the pattern as Cedar checks. The ratios use this one.
pub const BY_PREFIX: &str = "startswith(args[tool.id], tool.prefix)";
/// The whole pattern, as runfence checks it.
pub const BY_REGEX: &str = "regex.match(tool.pattern, args[tool.id])";

const ENTRY_POINT: &str = "data.agent.allow";

pub struct Rego {
    machine: RegoVM,
    tenant: Value,
    /// Rego keeps no state, so its host counts.
    calls: u64,
}

impl Rego {
    pub fn new(id_check: &str, budget: u64) -> Self {
        // The input is an array, so that there are no keys to insert and look up.
        let policy = format!(
            "package agent
            allow if {{
                tool := data.tools[input[0]]
                args := input[1]
                {id_check}
                args.tenant_id == input[2]
                input[3] < {budget}
            }}"
        );
        let mut engine = Engine::new();
        engine.add_policy("agent.rego".to_owned(), policy).unwrap();
        let compiled = engine.compile_with_entrypoint(&ENTRY_POINT.into()).unwrap();

        let tools = TOOLS.iter().map(|tool| {
            let pattern = format!("^{}[0-9]{{1,8}}$", tool.prefix);
            (tool.name.to_owned(), json!({"id": tool.id_argument, "prefix": tool.prefix, "pattern": pattern}))
        });
        let mut machine = RegoVM::new();
        machine.load_program(Compiler::compile_from_policy(&compiled, &[ENTRY_POINT]).unwrap());
        machine.set_data(json!({"tools": serde_json::Map::from_iter(tools)}).into()).unwrap();
        Self { machine, tenant: TENANT.into(), calls: 0 }
    }
}

impl Decider for Rego {
    fn allows(&mut self, tool: &str, args: &str) -> bool {
        // `Value::from_json_str` also sets up a table of keys, which so small a text does not repay.
        let Ok(args) = serde_json::from_str::<Value>(args) else { return false };
        self.machine.set_input(vec![tool.into(), args, self.tenant.clone(), self.calls.into()].into());
        let allowed = matches!(self.machine.execute(), Ok(Value::Bool(true)));
        self.calls += u64::from(allowed);
        allowed
    }
}
