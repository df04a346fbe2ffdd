//! Sandbox plans. The tests of `runfence run` run them in bubblewrap.

use runfence::{Manifest, MountKind, SandboxPlan};
use serde_json::{Value, json};

fn plan(runtime: Value) -> SandboxPlan {
    SandboxPlan::new(&Manifest::from_value(&json!({"profile": "p", "runtime": runtime})).unwrap())
}

/// The mounts that come from the manifest.
fn listed(plan: &SandboxPlan) -> Vec<(&str, MountKind)> {
    let kinds = [MountKind::ReadOnly, MountKind::Disposable, MountKind::Persistent];
    let mounts = plan.mounts().iter().map(|mount| (mount.path(), mount.kind()));
    mounts.filter(|(_, kind)| kinds.contains(kind)).collect()
}

fn args(plan: &SandboxPlan, run_directory: Option<&str>) -> String {
    plan.bubblewrap_args(run_directory).unwrap().join(" ")
}

fn has_gap(plan: &SandboxPlan, key: &str, words: &str) -> bool {
    plan.gaps().iter().any(|gap| gap.key() == Some(key) && gap.detail().contains(words))
}

#[test]
fn writable_paths_are_the_hosts_own_only_if_they_persist() {
    let disposable = plan(json!({"readable_paths": ["/docs"], "writable_paths": ["/work"]}));
    assert_eq!(listed(&disposable), [("/docs", MountKind::ReadOnly), ("/work", MountKind::Disposable)]);
    assert!(args(&disposable, None).contains("--tmpfs /work"));
    assert!(args(&disposable, Some("/runs/1/")).contains("--bind /runs/1/work /work"));
    let persistent = plan(json!({"writable_paths": ["/work"], "persist_after_run": true}));
    assert!(args(&persistent, Some("/runs/1")).contains("--bind /work /work"));
    assert!(has_gap(&persistent, "runtime.persist_after_run", "stays on the host"));
}

#[test]
fn a_path_that_would_undo_the_isolation_is_left_out_and_named() {
    let empty = args(&plan(json!({})), None);
    let closed =
        "/ /proc /proc/1/root /a/../proc /sys/fs /dev /dev/sda /run /run/docker.sock /var /var/run/a";
    let cases = closed.split(' ').flat_map(|path| [("readable_paths", path), ("writable_paths", path)]);
    for (key, path) in cases.chain(["/usr", "/lib", "/etc"].map(|path| ("writable_paths", path))) {
        let plan = plan(json!({key: [path], "persist_after_run": true}));
        assert_eq!(args(&plan, None), empty, "{key} {path}");
        assert!(has_gap(&plan, &format!("runtime.{key}"), "is not mounted"), "{key} {path}");
    }
}

#[test]
fn neighbours_of_a_path_that_is_left_out_are_mounted() {
    let plan = plan(json!({"readable_paths": ["/", "/process", "/var/lib", "/var/running"]}));
    assert!(listed(&plan).iter().map(|(path, _)| *path).eq(["/process", "/var/lib", "/var/running"]));
}

#[test]
fn a_denied_path_is_not_mounted_and_one_inside_a_mount_is_a_gap() {
    let plan = plan(json!({"readable_paths": ["/docs", "/keys/a"], "denied_paths": ["/keys", "*.pem"]}));
    assert_eq!(listed(&plan), [("/docs", MountKind::ReadOnly)]);
    assert!(has_gap(&plan, "runtime.readable_paths", "\"/keys/a\" is not mounted"));
    assert!(has_gap(&plan, "runtime.denied_paths", "**/*.pem"));
    assert!(has_gap(&plan, "runtime", ".env"));
}

#[test]
fn nothing_is_mounted_from_inside_a_writable_folder() {
    let plan = plan(json!({
        "readable_paths": ["/a", "/a/b", "/a/w/r", "/usr/share"],
        "writable_paths": ["/a/w/x", "/a/w-2", "/a/w"],
        "working_directory": "/a/w/repo",
    }));
    let expected =
        [("/a", MountKind::ReadOnly), ("/a/w", MountKind::Disposable), ("/a/w-2", MountKind::Disposable)];
    assert_eq!(listed(&plan), expected);
    assert!(has_gap(&plan, "runtime.readable_paths", "\"/a/w/r\" is not mounted"));
    assert!(!args(&plan, Some("/runs/1")).contains("--dir"));
    assert!(args(&plan, None).contains("--dir /a/w/repo"));
    let holder = |path| plan.mount_for(path).map(|mount| mount.path());
    assert_eq!(["/a/w/x", "/a/w/../wx", "/ab", "a"].map(holder), [Some("/a/w"), Some("/a"), None, None]);
}

#[test]
fn a_writable_path_inside_the_base_is_a_gap() {
    let plan = plan(json!({"writable_paths": ["/usr/src/app"]}));
    assert_eq!(listed(&plan), [("/usr/src/app", MountKind::Disposable)]);
    assert!(has_gap(&plan, "runtime.writable_paths", "part of the system folders"));
}

#[test]
fn a_path_is_one_argument_and_never_an_option() {
    let plan = plan(json!({"working_directory": "/", "readable_paths": ["--share-net", "/a --bind / /b"]}));
    let args = plan.bubblewrap_args(None).unwrap();
    assert!(args.contains(&"/--share-net".into()) && args.contains(&"/a --bind / /b".into()));
    assert!(!args.contains(&"--share-net".into()) && !args.contains(&"--bind".into()));
    assert_eq!(args.last().unwrap(), "--");
    for bad in ["", "--share-net", "runs", "/", "//", "/.", "/tmp/..", "/a\0"] {
        assert!(plan.bubblewrap_args(Some(bad)).is_err(), "{bad:?}");
    }
}

#[test]
fn limits_round_up_and_never_wrap() {
    let limits = |lifetime: u64, memory: u64, cpu: u64| {
        plan(json!({"lifetime_seconds": lifetime, "memory_mb": memory, "cpu_millis": cpu}))
    };
    let usual = limits(45, 256, 500);
    assert!(args(&usual, None).ends_with("-- /usr/bin/prlimit --data=268435456 --cpu=23 --"));
    assert!(args(&usual, None).contains("--size 268435456 --tmpfs /tmp"));
    assert!(has_gap(&usual, "runtime.cpu_millis", "cgroup"));
    let huge = limits(u64::MAX, u64::MAX, u64::MAX);
    assert_eq!((huge.memory_bytes(), huge.cpu_seconds()), (Some(i64::MAX as u64), Some(u32::MAX.into())));
    assert!(args(&limits(1, 0, 1), None).contains("--size 1 --tmpfs /tmp"));
    assert!(has_gap(&plan(json!({})), "runtime.memory_mb", "not set"));
}

#[test]
fn neither_allowed_hosts_nor_observe_mode_loosen_a_plan() {
    let closed = plan(json!({}));
    assert!(args(&closed, None).contains("--unshare-net"));
    assert!(!has_gap(&closed, "network.allow", ""));
    for (key, network) in
        [("network.allow", "{allow: [{host: a.example}]}"), ("network.default", "{default: allow}")]
    {
        let text = format!("profile: p\nnetwork: {network}\nobserve: {{reason: learning}}");
        let plan = SandboxPlan::new(&Manifest::from_yaml(&text).unwrap());
        assert_eq!(args(&plan, None), args(&closed, None));
        assert!(has_gap(&plan, key, "no network at all"));
    }
}

#[test]
fn what_no_tool_may_read_must_be_hidden() {
    let plan = plan(
        json!({"writable_paths": ["/w"], "readable_paths": ["/w/.env.test"], "denied_paths": ["*.pem"]}),
    );
    for path in ["/w/.env", "/w/a/.ssh/id", "/w/a.PEM", "/w/a\\b"] {
        assert!(plan.must_hide(path), "{path}");
    }
    for path in ["/w/a", "/w/.git/config", "/w/.env.test", "/usr/bin/make"] {
        assert!(!plan.must_hide(path), "{path}");
    }
}

#[test]
fn a_run_directory_that_is_refused_never_makes_a_disposable_folder_the_hosts_own() {
    let plan = plan(json!({"writable_paths": ["/work"]}));
    let source = |folder| plan.mount_for("/work").unwrap().source(Some(folder));
    assert_eq!(["/runs/1", "/", "", "/tmp/.."].map(source), [Some("/runs/1/work".into()), None, None, None]);
}

#[test]
fn a_project_is_mounted_unless_the_manifest_shows_its_place_already() {
    let on_host = |runtime: Value, project| {
        let manifest = Manifest::from_value(&json!({"profile": "p", "runtime": runtime})).unwrap();
        let plan = SandboxPlan::on_host(&manifest, Some("/home/a"), Some(project))?;
        let mount = plan.mount_for(plan.working_directory()).unwrap();
        Ok::<_, runfence::Error>(format!("{} {}", mount.kind(), mount.path()))
    };
    for (runtime, expected) in [
        (json!({}), "project /src/app"),
        (json!({"working_directory": "/work", "writable_paths": ["/work"]}), "project /work"),
        (json!({"readable_paths": ["/src"]}), "read_only /src"),
        (json!({"writable_paths": ["/src"], "persist_after_run": true}), "persistent /src"),
    ] {
        assert_eq!(on_host(runtime, "/src/app").unwrap(), expected);
    }
    for project in ["/", "/usr", "/proc/1", "/run/a", "/keys/a", "relative"] {
        assert!(on_host(json!({"denied_paths": ["/keys"]}), project).is_err(), "{project}");
    }
}

#[test]
fn variables_and_toolchains_are_checked_when_they_load() {
    for (runtime, cause) in [
        (json!({"env": {"A=B": "c"}}), "variable's name"),
        (json!({"env": {"A": "\0"}}), "NUL"),
        (json!({"pass_env": ["AWS_*"]}), "variable's name"),
        (json!({"pass_env": [""]}), "variable's name"),
        (json!({"pass_env": ["A"], "env": {"A": "b"}}), "keep one"),
        (json!({"toolchains": ["~ann/.cargo"]}), "starts with"),
        (json!({"toolchains": ["~/../ann"]}), "starts with"),
        (json!({"toolchains": ["/opt/*"]}), "wildcard"),
    ] {
        let error = Manifest::from_value(&json!({"profile": "p", "runtime": runtime})).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    let plan = plan(json!({"toolchains": ["/opt/go", "~/.cargo", "/proc"], "env": {"CI": "1"}}));
    assert!(
        args(&plan, None).contains("--setenv CI 1") && args(&plan, None).contains("--ro-bind-try /opt/go")
    );
    assert!(
        has_gap(&plan, "runtime.toolchains", "home folder") && has_gap(&plan, "runtime.toolchains", "/proc")
    );
}

#[test]
fn neither_a_closed_file_nor_a_link_round_one_may_reach_the_host() {
    let plan = plan(json!({"writable_paths": ["/w"], "denied_paths": ["*.pem"]}));
    for path in ["/w/.git/hooks/a", "/w/a/.vscode/tasks.json", "/w/.env", "/w/a.pem"] {
        assert!(plan.must_leave_out(path), "{path}");
    }
    assert!(!plan.must_leave_out("/w/.vscode/extensions.json") && !plan.must_leave_out("/elsewhere/a"));
    for (path, target) in [
        ("/w/.vscode", "shared"),
        ("/w/.GitHub", "shared"),
        ("/w/a", ".env"),
        ("/w/a", ".git/hooks"),
        ("/w/a", "../home"),
        ("/w/a", "/etc/passwd"),
        ("/w/a", "self/../b"),
    ] {
        assert!(plan.must_leave_out_link(path, target), "{path} {target}");
    }
    for (path, target) in [("/w/a/b", "../c"), ("/w/a", "./b/c"), ("/w/python", "/usr/bin/python3")] {
        assert!(!plan.must_leave_out_link(path, target), "{path} {target}");
    }
}

#[test]
fn the_quick_check_of_a_folders_names_agrees_with_the_whole_one() {
    let long = "a".repeat(4090);
    let names = [
        "a",
        ".ENV",
        ".env.example",
        ".\u{17f}sh",
        "a.kdbx",
        "a.pem",
        "config",
        "credentials",
        "a\\b",
        ".yarnrc",
        &long,
    ];
    for runtime in [json!({"readable_paths": ["/w/.aws/config"]}), json!({"denied_paths": ["*.pem"]})] {
        let plan = plan(runtime);
        for folder in
            ["/w", "/w/.aws", "/w/.ssh/a", "/w/.cargo", "/w/kubeconfig", "/home/ann", "/proc", "/w/a\\b"]
        {
            let whole = names.map(|name| plan.must_hide(&format!("{folder}/{name}")));
            assert_eq!(names.map(plan.must_hide_in(folder)), whole, "{folder}");
        }
    }
}

#[test]
fn a_plan_has_the_manifests_limits_and_variables() {
    let plan = plan(json!({"cpu_millis": 500, "max_processes": 9, "disk_mb": 3, "pass_env": ["LANG"]}));
    assert_eq!((plan.cpu_millis(), plan.max_processes(), plan.disk_bytes()), (Some(500), 9, 3 << 20));
    assert_eq!(plan.passed_variables(), ["LANG"]);
}

#[test]
fn a_gap_is_named_only_where_the_manifest_opens_it() {
    let mentions = |plan: &SandboxPlan| {
        ["open sensitive files", "symlink on the host", "stays on the host", "runtime.pass_env: "]
            .map(|words| plan.gaps().iter().any(|gap| gap.to_string().contains(words)))
    };
    assert_eq!(mentions(&plan(json!({}))), [false; 4]);
    assert_eq!(mentions(&plan(json!({"readable_paths": ["/docs"]}))), [true, true, false, false]);
    assert_eq!(mentions(&plan(json!({"writable_paths": ["/work"]}))), [true, false, false, false]);
    assert_eq!(mentions(&plan(json!({"pass_env": ["LANG"]}))), [false, false, false, true]);
    assert!(!has_gap(
        &plan(json!({"writable_paths": ["/work", "/work/a"]})),
        "runtime.writable_paths",
        "not mounted"
    ));

    let under_run = |yaml: &str| {
        let plan = SandboxPlan::new(&crate::support::manifest(yaml));
        ["runtime.pass_env", "network.allow"]
            .map(|key| plan.run_gaps().iter().any(|gap| gap.key() == Some(key)))
    };
    assert_eq!(under_run(""), [false; 2]);
    assert_eq!(under_run("runtime: {pass_env: [LANG]}\nnetwork: {allow: [{host: a.example}]}"), [true; 2]);
}

#[test]
fn the_quick_test_of_a_folders_names_agrees_with_the_full_one() {
    let (plan, long) = (plan(json!({})), "a/".repeat(2000));
    for folder in ["/work", "/home/ann/.ssh", &format!("/{long}a")] {
        for name in [
            "a.txt",
            ".env",
            ".ſsh",
            ".e\u{200c}nv",
            "．env",
            "a\u{85}",
            "a\u{202e}",
            ".ssh/a",
            "é",
            &"b".repeat(200),
            &"b".repeat(5000),
        ] {
            assert_eq!(
                plan.must_hide_in(folder)(name),
                plan.must_hide(&format!("{folder}/{name}")),
                "{name}"
            );
        }
    }
}

#[test]
fn a_denied_glob_in_the_systems_folders_is_given_up_to_its_first_wildcard() {
    let plan =
        plan(json!({"readable_paths": ["/docs"], "denied_paths": ["/usr/share/keys/*.pem", "/docs/a"]}));
    assert_eq!(plan.denied_in_base().collect::<Vec<_>>(), ["/usr/share/keys"]);
}

#[test]
fn a_link_may_have_the_name_of_a_folder_that_is_closed_only_at_the_root() {
    let plan = plan(json!({"writable_paths": ["/work"]}));
    assert_eq!(["/work/etc", "/work/.vscode"].map(|link| plan.must_leave_out_link(link, "a")), [false, true]);
}

#[test]
fn the_project_covers_the_mounts_inside_it_that_do_not_persist() {
    let runtime = "{readable_paths: [/docs, /work/a], writable_paths: [/work/b], persist_after_run: true}";
    let manifest = crate::support::manifest(&format!("runtime: {runtime}"));
    let plan = SandboxPlan::on_host(&manifest, None, Some("/work")).unwrap();
    assert_eq!(listed(&plan), [("/docs", MountKind::ReadOnly), ("/work/b", MountKind::Persistent)]);
}
