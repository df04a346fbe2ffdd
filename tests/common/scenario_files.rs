//! Checks of a folder of scenarios, for the repository's own and for those from outside.

use std::fs;
use std::path::{Path, PathBuf};

use runfence::scenario::{Runner, Scenario};
use runfence::{Keys, LogVerifier, Manifest};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{} is empty", folder.display());
    files
}

/// Every step passes, and all the cases' logs together verify as finished.
pub fn assert_all_pass(folder: &Path) {
    let keys = Keys::new("k1", &[7; 32]).unwrap();
    let mut runner = Runner::new(&keys).unwrap().keep_log();
    let mut verifier = LogVerifier::new(&keys).unwrap();
    let (mut cases, mut failures) = (0, Vec::new());
    for path in files_in(folder) {
        let loaded = Scenario::from_yaml(&fs::read_to_string(&path).unwrap());
        let mut scenario = loaded.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        for name in scenario.missing_manifests() {
            let text = fs::read_to_string(folder.join(&name)).unwrap();
            scenario.supply_manifest(&name, runfence::Manifest::from_yaml(&text).unwrap());
        }
        for case in runner.run(&scenario).map(Result::unwrap) {
            cases += 1;
            let failed = case.steps().iter().filter(|step| !step.passed());
            failures.extend(failed.map(|step| format!("{}:{}: {step}", path.display(), step.line())));
            case.log().lines().for_each(|line| _ = verifier.check_line(line).unwrap());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let report = verifier.finish().unwrap();
    assert!(cases > 0 && report.runs >= cases && report.unfinished.is_empty(), "{cases} cases: {report:?}");
}

/// Each file is refused as its first line says: `# refused at line N, naming WORD`.
pub fn assert_all_refused(folder: &Path) {
    for path in files_in(folder) {
        let text = fs::read_to_string(&path).unwrap();
        let header = text.lines().next().unwrap().strip_prefix("# refused at line ").unwrap();
        let (line, word) = header.split_once(", naming ").unwrap();
        let error = Manifest::from_yaml(&text).unwrap_err();
        assert_eq!(error.line(), line.parse().ok(), "{}: {error}", path.display());
        assert!(error.to_string().contains(word), "{}: {error}", path.display());
    }
}
