//! The input is a text that is used as JSON, as a call's arguments and as a tool's result.
#![no_main]

mod canonical;

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use canonical::Reading;
use runfence::{Enforcer, Json, JsonKind, JsonValue, Rule, Run, ToolCall, ToolResult};
use runfence_fuzz::signing::{base64url, hex};
use runfence_fuzz::{
    SECRET, assert_printable, at, drain, enforcer, holds_secret, new_run, permit, reached, verified,
};

const MARKER: &str = "[redacted]";

static ENFORCERS: LazyLock<[Enforcer; 2]> = LazyLock::new(|| {
    ["full", "digest"].map(|payloads| {
        let secrets = "secrets: {formats: ['acme_[0-9]{8}'], exempt: [acme_12345678]}";
        let replies = "replies: {link_hosts: any}";
        enforcer(&format!(
            "{{profile: p, tools: {{allow: [echo]}}, {secrets}, {replies}, audit: {{payloads: {payloads}}}}}"
        ))
    })
});

/// Each way to write the secret that must be found, and some secrets that are known by their format.
static SPELLINGS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let each = |write: fn(u8) -> String| SECRET.bytes().map(write).collect::<String>();
    vec![
        SECRET.into(),
        SECRET.to_ascii_uppercase(),
        hex(SECRET.as_bytes()),
        STANDARD.encode(SECRET),
        base64url(format!("x{SECRET}").as_bytes()),
        each(|byte| format!("%{byte:02X}")),
        each(|byte| format!("%25{byte:02x}")),
        each(|byte| format!("\\u{byte:04x}")),
        each(|byte| format!("&#{byte};")),
        each(|byte| format!("{}\u{200b}", char::from(byte))),
        each(|byte| format!("{}\x1b[K", char::from(byte))),
        STANDARD.encode(hex(SECRET.as_bytes())),
        STANDARD.encode(STANDARD.encode(SECRET)),
        hex(concat!(" AKIA", "Q3ZL7XW2MB5TR6NV ").as_bytes()),
        "postgres://app:made-up@db".into(),
        "acme_40871925".into(),
    ]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let strict = parse(&text);

    let choice = input.iter().map(|byte| usize::from(*byte)).sum::<usize>();
    // A run costs many parses, and most mutations are not JSON.
    if strict.is_none() && !choice.is_multiple_of(5) {
        return;
    }
    let run = ENFORCERS[choice % 2].start(new_run("run_1").secret(SECRET), at(0)).unwrap();
    // The checks below take any change to a result for a redaction.
    let strings = strict.iter().flat_map(|reading| &reading.strings).map(String::as_str);
    if strings.chain([&*text]).any(|string| string.contains(|c| ('\u{E0000}'..='\u{E01EF}').contains(&c))) {
        return hidden_text(&run, &text);
    }
    let has_secret = json_result(&run, &text, strict.as_ref());
    arguments(&run, &text, strict.as_ref(), has_secret);
    text_result(&run, &text, choice / 2);
    run.finish(at(0));
    log(&run, strict.as_ref().filter(|_| !has_secret));
});

/// Both parsers take the same texts, and find the same values in them.
fn parse(text: &str) -> Option<Reading> {
    let (json, reading) = match (Json::parse(text), canonical::read(text)) {
        (Ok(json), reading) => (json, reading.expect("took what is not strict JSON")),
        (Err(error), reading) => {
            reached!("refused");
            assert!(reading.is_none_or(|reading| reading.has_extreme_number), "refused JSON: {error}");
            assert!(error.offset().is_none_or(|offset| offset <= text.len()));
            assert_printable(&error.to_string());
            return None;
        }
    };
    reached!("parsed");
    assert_eq!(rebuilt(json.value()), reading.text);
    assert_eq!(json.as_text(), reading.text);
    assert_eq!(Json::parse(json.as_text()).unwrap(), json);
    assert_eq!(json.as_canonical(), reading.canonical);
    assert_eq!(Json::parse(json.as_canonical()).unwrap().as_canonical(), reading.canonical);

    // serde_json gives keys with this prefix a meaning of their own.
    if !reading.canonical.contains("$serde_json::")
        && let Ok(theirs) = serde_json::from_str::<serde_json::Value>(text)
    {
        assert_eq!(Json::from_value(&theirs).unwrap(), Json::parse(&theirs.to_string()).unwrap());
    }
    Some(reading)
}

/// The text by way of the accessors, which is how rules see a value.
fn rebuilt(value: JsonValue<'_>) -> String {
    let quoted = |text| serde_json::to_string(text).unwrap();
    match value.kind() {
        JsonKind::Null => "null".into(),
        JsonKind::Boolean => value.as_bool().unwrap().to_string(),
        JsonKind::Number => value.as_number().unwrap().to_string(),
        JsonKind::String => quoted(value.as_str().unwrap()),
        JsonKind::Array => format!("[{}]", value.items().unwrap().map(rebuilt).collect::<Vec<_>>().join(",")),
        JsonKind::Object => {
            let member = |(key, _)| format!("{}:{}", quoted(key), rebuilt(value.get(key).unwrap()));
            format!("{{{}}}", value.members().unwrap().map(member).collect::<Vec<_>>().join(","))
        }
    }
}

fn returned(run: &Run, result: ToolResult<'_>) -> Result<String, Rule> {
    let permit = permit(run.check_tool(ToolCall::new("echo", "{}"), at(0))).unwrap();
    permit.succeed(result, at(0)).map(|checked| checked.to_string()).map_err(|denial| denial.rule())
}

/// Gives whether anything was redacted.
fn json_result(run: &Run, text: &str, strict: Option<&Reading>) -> bool {
    let result = returned(run, ToolResult::json(text));
    let Some(given) = strict else {
        assert_eq!(result, Err(Rule::ResultMalformed));
        return false;
    };
    let result = result.unwrap();
    let shown = canonical::read(&result).expect("the result is not strict JSON");
    assert_eq!(shown.text, result, "the result has another spelling");
    for string in &shown.strings {
        assert!(!holds_secret(string) && !string.contains(&SPELLINGS[2]) && !string.contains(&SPELLINGS[3]));
    }
    let redacted = result != given.text;
    if redacted {
        reached!("a JSON result redacted");
        assert!(result.contains(MARKER), "the result changed for no reason");
    } else {
        // A string must be judged the same inside JSON as on its own.
        assert!(given.strings.iter().all(|string| run.redact(string) == *string));
    }
    redacted
}

fn arguments(run: &Run, text: &str, strict: Option<&Reading>, has_secret: bool) {
    let verdict = permit(run.check_tool(ToolCall::new("echo", text), at(0)));
    let args = verdict.map(|permit| permit.args().unwrap().to_string());
    match strict.filter(|reading| reading.canonical.starts_with('{')) {
        Some(_) if has_secret => assert_eq!(args, Err(Rule::SecretDetected)),
        Some(reading) => {
            reached!("arguments allowed");
            assert_eq!(args.as_ref(), Ok(&reading.text));
        }
        None if text.trim().is_empty() && args.is_ok() => assert_eq!(args.unwrap(), "{}"),
        None => assert_eq!(args, Err(Rule::ArgumentsMalformed)),
    }
}

/// No tag character reaches the model, but for those of a flag.
fn hidden_text(run: &Run, text: &str) {
    reached!("hidden text");
    let shown = returned(run, ToolResult::text(text)).unwrap();
    assert!(!holds_secret(&shown));
    assert!(shown.contains('\u{1F3F4}') || !shown.contains(|c| ('\u{E0000}'..='\u{E007F}').contains(&c)));
}

fn text_result(run: &Run, text: &str, choice: usize) {
    let shown = returned(run, ToolResult::text(text)).unwrap();
    assert_eq!(shown, run.redact(text));
    assert!(!holds_secret(&shown) && (shown == text || shown.contains(MARKER)));
    assert_eq!(run.redact(&shown), shown, "redacting left a secret");
    // A reply's links are also searched as a renderer reads them, which can show a secret that the text hides.
    let may_link = text.contains(['/', '\\', '&', '@']);
    match run.check_reply(text, at(0)) {
        Ok(()) => assert_eq!(shown, text),
        Err(denial) => assert!(denial.rule() == Rule::SecretDetected && (shown != text || may_link)),
    }

    // The space keeps a backslash in the text from escaping the spelling's own.
    let spelling = &SPELLINGS[choice % SPELLINGS.len()];
    let place = choice / SPELLINGS.len() % (text.len() + 1);
    let (before, after) = text.split_at_checked(place).unwrap_or((text, ""));
    let planted = format!("{before} {spelling}{after}");
    let shown = returned(run, ToolResult::text(&planted)).unwrap();
    assert!(!shown.contains(spelling), "{planted:?} became {shown:?}");
}

/// The log verifies and holds no secret. With full payloads it has the clean arguments as they were judged.
fn log(run: &Run, clean: Option<&Reading>) {
    let log = drain(run);
    assert!(!holds_secret(&log));
    let (events, report) = verified(&log);
    assert!(report.unfinished.is_empty());
    let call = events.iter().filter(|event| event.name() == "tool_request").nth(1).unwrap();
    if let (Some(logged), Some(given)) = (call.get("args"), clean) {
        reached!("arguments logged");
        assert_eq!(logged.to_canonical(), given.canonical);
        assert!(!given.text.is_ascii() || given.text.contains('\x7f') || log.contains(&given.text));
    }
}
