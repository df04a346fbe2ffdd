//! Loading scenarios: a typo must never make a test weaker.

use runfence::scenario::Scenario;

use crate::support::manifest;

#[track_caller]
fn assert_refused(text: &str, line: usize, cause: &str) {
    let error = Scenario::from_yaml(text).unwrap_err();
    assert!(error.line() == Some(line) && error.to_string().contains(cause), "{text}\n{error}");
}

#[test]
fn a_faulty_step_is_refused_at_its_line_with_its_cause() {
    for (step, cause) in [
        ("{tool: a, expct: allow}", "did you mean `expect`?"),
        ("{tol: a, expect: allow}", "unknown step `tol`; did you mean `tool`?"),
        ("{args: {}, expect: allow}", "does not say what it does"),
        ("finish", "expected a step"),
        ("{tool: a, read: /a}", "both `tool` and `read`"),
        ("{read: /a, via: first}", "`via` goes with `url`, not with `read`"),
        ("{url: a, as: b}", "`as` goes with `tool`"),
        ("{tool: a, expect: tool_denyed}", "did you mean `tool_denied`?"),
        ("{tool: a, expect: [allow]}", "the name of a rule"),
        ("{approve: frist}", "did you mean `first`?"),
        ("{reject: x}", "defines the label `x`"),
        ("{present: x}", "defines the label `x`"),
        ("{settle: x}", "defines the label `x`"),
        ("{tool: a, with: x}", "defines the label `x`"),
        ("{url: a, via: x}", "defines the label `x`"),
        ("{switch: run_9}", "no run `run_9`"),
        ("{tool: a, args: {}, args_json: '{}'}", "not both"),
        ("{tool: a, result: 1, result_bytes: 1}", "not both"),
        ("{tool: a, fails: true, open: true}", "cannot both be true"),
        ("{tool: a, unknown: true, error: x}", "`fails: true`"),
        ("{tool: a, fails: false, error: x}", "`fails: true`"),
        ("{tool: a, open: yes}", "write `true`"),
        ("{tool: a, on_hold: reject}", "`approve`"),
        ("{tool: a, args: {zip: 01234}}", "leading zero"),
        ("{tool: a, definition: abc}", "sha256"),
        ("{tool: a, result_bytes: -1}", "not negative"),
        ("{url: a, resolves_to: a.example}", "IP address"),
        ("{present: first, to: {tenat: a}}", "did you mean `tenant`?"),
        ("{wait: -1}", "not negative"),
        ("{wait: 5s}", "units"),
        ("{wait: 1e999999999}", "out of range"),
        ("{kill: tool}", "{tool: NAME}"),
        ("{kill: everything}", "`all`"),
        ("{finish: false}", "only `true`"),
        ("{start: {tenant: ''}}", "1 to 256 bytes"),
        ("{delegate: {id: c}}", "`manifest` is missing"),
        ("{delegate: {manifest: {profile: c, tool: {}}}}", "delegate.manifest.tool"),
    ] {
        let text =
            format!("manifest: {{profile: p}}\ncases:\n- steps:\n  - {{tool: a, as: first}}\n  - {step}\n");
        assert_refused(&text, 5, cause);
    }
}

#[test]
fn a_faulty_file_or_case_is_refused_at_its_line_with_its_cause() {
    for (text, line, cause) in [
        ("profile: p\n", 1, "this is a manifest"),
        ("manifest: m.yaml\n", 1, "`cases` is missing"),
        ("manifest: m.yaml\ncase: []\n", 2, "did you mean `cases`?"),
        ("manifest: [a]\ncases: []\n", 1, "the path of a manifest"),
        ("cases:\n- steps: []\n", 2, "no manifest"),
        ("manifest: m.yaml\ncases:\n- name: a\n", 3, "`steps` is missing"),
        ("manifest: m.yaml\ncases:\n- steps: []\n  run: {var: {}}\n", 4, "did you mean `vars`?"),
        ("manifest: m.yaml\ncases:\n- steps: [{tool: a, as: x}]\n- steps: [{approve: x}]\n", 4, "label `x`"),
        ("manifest:\n  profile: p\n  runtime: {denied_paths: [“*.pem”]}\ncases: []\n", 3, "typographic"),
    ] {
        assert_refused(text, line, cause);
    }
}

#[test]
fn a_file_may_have_16_mib_and_no_more() {
    let mut text = r#"{"cases": []}"#.to_owned();
    text.push_str(&" ".repeat(Scenario::MAX_BYTES - text.len()));
    Scenario::from_yaml(&text).unwrap();
    assert_refused(&format!("{text} "), 1, "the limit is 16 MiB");
}

#[test]
fn a_replacement_takes_the_place_of_the_files_manifest_alone() {
    let text = "manifest: shared.yaml\ncases:\n- steps: []\n- manifest: own.yaml\n  \
                steps: [{delegate: {manifest: child.yaml}}]";
    assert_eq!(
        Scenario::from_yaml(text).unwrap().missing_manifests(),
        ["child.yaml", "own.yaml", "shared.yaml"]
    );
    let mut replaced = Scenario::from_yaml_under(text, &manifest("")).unwrap();
    replaced.supply_manifest("own.yaml", manifest(""));
    assert_eq!(replaced.missing_manifests(), ["child.yaml"]);
}

#[test]
fn secrets_stay_out_of_errors_and_debug_output() {
    let load = |secrets| {
        Scenario::from_yaml(&format!("{{manifest: m, cases: [{{run: {{secrets: {secrets}}}, steps: []}}]}}"))
    };
    assert!(!format!("{:?}", load("[hunter2-hunter2]").unwrap()).contains("hunter2"));
    assert!(!load("hunter2-hunter2").unwrap_err().to_string().contains("hunter2"));
}
