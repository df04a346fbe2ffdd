//! An agent loop on `rig-core`. The tools are plain rig tools that know nothing of runfence: the loop asks the run
//! before each one, and the model sees only what the run gives back.
//!
//! Run it with `cargo run -p rig-host`. `rig-core` 0.44 needs Rust 1.95. The loop shows the model the tools that the
//! manifest allows, and checks every call, result and reply. The model is a script, so it needs no network. It reads a
//! poisoned ticket and obeys it. The injected call is denied, and the refund is held until you answer. For a real
//! model, give `Agent` a provider's `model.erase()`.

pub mod demo;

use rig_core::DynModel;
use rig_core::completion::CompletionRequest;
use rig_core::message::{Message, ToolFunction, ToolResultContent};
use rig_core::operation::Completion;
use rig_core::tool::DynamicTool;
use runfence::{Catalogue, Json, ToolResult};
use runfence_host::{Action, Call, CallResult, Failure, Held, Host, StoredRun};
use serde_json::Value;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The most calls to the model for one message of the user's.
const MAX_TURNS: usize = 20;

pub struct Agent {
    pub model: DynModel<Completion>,
    pub tools: Vec<DynamicTool>,
    pub host: Host,
    pub run: StoredRun,
    pub history: Vec<Message>,
}

impl Agent {
    /// Answers one message of the user's. `ask` is told of each held call, and says whether a person has answered
    /// it in the inbox. An error is for the operator, and may name the manifest's keys and bounds.
    pub async fn chat(&mut self, message: &str, ask: impl AsyncFn(&Held) -> bool) -> Result<String, Error> {
        let mut tools: Vec<_> = self.tools.iter().map(DynamicTool::definition).collect();
        let (catalogue, manifest) = (Catalogue::from_value(&tools)?, self.host.manifest());
        // Hiding a tool saves tokens. It is the check that stops a model which names it anyway.
        tools.retain(|tool| catalogue.visible(&manifest).any(|it| it.name().as_str() == tool.name.as_str()));
        self.run.user_message(message).await?;
        self.history.push(Message::user(message));
        for _ in 0..MAX_TURNS {
            self.run.check_running().await?;
            let request = CompletionRequest::from(self.history.clone()).tools(tools.clone());
            let response = self.model.call(request).await?;
            let mut results = Vec::new();
            for call in response.tool_calls() {
                let result = self.call(&call.function, &catalogue, &ask).await;
                let content = vec![ToolResultContent::text(result.for_model())];
                let is_done = matches!(result, CallResult::Done(_));
                results.push(if is_done { call.result(content) } else { call.error_result(content) });
            }
            self.history.extend(response.message());
            if results.is_empty() {
                self.run.check_reply(response.text()).await?;
                return Ok(response.text());
            }
            self.history.push(Message::tool_results(results));
        }
        Err(format!("the model gave no reply in {MAX_TURNS} turns").into())
    }

    async fn call(
        &self,
        asked: &ToolFunction,
        tools: &Catalogue,
        ask: impl AsyncFn(&Held) -> bool,
    ) -> CallResult {
        // rig keeps what it can of cut-off arguments. Half a call must not run, so the text itself is judged.
        let args = asked.invalid_arguments.clone();
        let args = args.unwrap_or_else(|| serde_json::json!(asked.arguments).to_string());
        let call = Call::new(asked.name.as_str(), args).catalogue(tools);
        loop {
            match self.run.call(call.clone(), |action| self.execute(action)).await {
                CallResult::Held(held) if ask(&held).await => {}
                result => return result,
            }
        }
    }

    /// Runs the rig tool for an allowed call.
    pub async fn execute(&self, action: Action) -> Result<ToolResult<'static>, Failure> {
        let tool = self.tools.iter().find(|tool| tool.name().as_str() == action.tool().as_str());
        // A rig tool takes a `Value`, which rounds a long number. Only what was judged may run.
        let is_exact = |args: &Value| Json::from_value(args).is_ok_and(|it| it == *action.args());
        let (Some(tool), Some(args)) = (tool, action.args().deserialize().ok().filter(is_exact)) else {
            return Err(Failure::without_effect("The tool cannot take this call."));
        };
        // A rig error does not say whether the tool had its effect, so a write must not be tried again.
        let output = tool.execute(args).await.map_err(|error| Failure::new(error.model_output().render()))?;
        Ok(output.as_json().map_or_else(|| ToolResult::text(output.render()), ToolResult::from_value))
    }
}
