//! Streams, signals, and how a sandbox ends.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

use crate::support::*;

/// Leaves a descendant in a session of its own, deaf to signals. For as long as it lives it holds the output open, so
/// that a test which waits for the output's end would hang.
const DAEMON: &str = "trap '' TERM HUP INT; setsid sleep 1000 & echo edit > code; echo started;";

fn started(scene: &Scene, then: &str) -> Child {
    let mut child = scene.command(&format!("{DAEMON} {then}")).spawn().unwrap();
    assert_eq!(next_line(&mut child), "started");
    child
}

/// Gives an operator's command, for the run in the log unless there is a `target`.
#[track_caller]
fn operate(scene: &Scene, command: &str, target: Option<&str>) {
    let started = scene.events("run_started");
    finish(scene.runfence().args([command, target.or(started[0]["run_id"].as_str()).unwrap()])).exits(0);
}

#[test]
fn the_runs_user_is_the_account_whatever_the_environment_calls_it() {
    let scene = Scene::new();
    finish(scene.command("true").env("USER", "someone-else")).exits(0);
    assert_eq!(scene.events("run_started")[0]["user"], whoami::username().unwrap_or_else(|_| "user".into()));
}

#[test]
fn streams_and_the_exit_status_pass_through_and_descendants_end() {
    let scene = Scene::new();
    let mut child =
        scene.command("setsid sleep 1000 & cat; echo err >&2; exit 3").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\0put").unwrap();
    let ran = wait(child).exits(3);
    assert_eq!([ran.stdout, ran.stderr], ["in\0put", "err\n"]);
    finish(&mut scene.command("kill -SEGV $$")).exits(139);
    finish(scene.options().arg("no-such-program")).exits(127).says("no-such-program");
    finish(scene.runfence().args([
        "audit",
        "verify",
        "--key-file",
        "../home/.local/share/runfence/runfence.key",
        "../log",
    ]))
    .exits(0);
}

#[test]
fn a_command_gets_a_terminal_of_its_own() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut master = File::from(openpt(flags).unwrap());
    unlockpt(&master).unwrap();
    let terminal = File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
    let resize = |rows| {
        tcsetwinsize(&terminal, Winsize { ws_row: rows, ws_col: 99, ws_xpixel: 0, ws_ypixel: 0 }).unwrap()
    };
    resize(31);
    let (scene, modes) = (Scene::new(), tcgetattr(&terminal).unwrap().local_modes);
    let script = format!(
        "trap 'stty size' WINCH; trap 'exit 7' INT; test $(stat -Lc %t:%T /dev/stdin) != {}; stty -echo size; read line < /dev/tty
         echo got $line; while :; do sleep 0.1; done",
        scene.host(&format!("stat -Lc %t:%T /proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&terminal))).trim()
    );
    let stream = || terminal.try_clone().unwrap();
    let child = scene.command(&script).stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
    let mut converse = |awaited: &str, typed: &str| {
        let (mut shown, mut byte) = (String::new(), [0]);
        while !shown.ends_with(awaited) {
            assert!(eventually(|| rustix::io::ioctl_fionread(&master).unwrap() > 0), "{shown}");
            master.read_exact(&mut byte).unwrap();
            shown.push(byte[0].into());
        }
        master.write_all(typed.as_bytes()).unwrap();
    };
    converse("31 99\r\n", "hello\r");
    converse("got hello\r\n", "");
    resize(42);
    converse("42 99\r\n", "\u{3}");
    wait(child).exits(7);
    assert_eq!(tcgetattr(&terminal).unwrap().local_modes, modes);
}

#[test]
fn the_deadline_kills_a_command_and_its_descendants() {
    let mut scene = Scene::new();
    wait(started(scene.set("lifetime_seconds", 5), "sleep 1000")).exits(124).says("run_expired");
    assert_has(&scene.read("patch"), "+edit");
}

#[test]
fn a_signal_is_passed_on_and_a_command_that_ignores_it_is_killed() {
    let scene = Scene::new();
    for (then, code) in [("trap 'exit 5' TERM; echo; wait", 5), ("echo; sleep 1000", 137)] {
        let mut child = started(&scene, then);
        next_line(&mut child);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        wait(child).exits(code).says("1 added");
    }
    assert_eq!(scene.events("run_finished").len(), 2);
}

#[test]
fn the_kill_switch_ends_a_live_sandbox_and_no_new_one_starts() {
    let scene = Scene::new();
    let child = started(&scene, "sleep 1000");
    operate(&scene, "kill", None);
    wait(child).exits(137).says("run_killed").says("1 added");
    let child = started(&scene, "sleep 1000");
    operate(&scene, "kill", Some("--all"));
    wait(child).exits(137).says("run_killed");
    assert_eq!(finish(&mut scene.command("echo ran")).exits(2).says("run_paused").stdout, "");
}

#[test]
fn a_kill_under_the_runs_own_key_file_reaches_it_too() {
    let scene = Scene::new();
    finish(scene.runfence().args(["keygen", "--out", "../keys"])).exits(0);
    let mut child = scene
        .options()
        .args(["--key-file", "../keys", "--log", "../log", "sh", "-c", "echo; sleep 1000"])
        .spawn()
        .unwrap();
    next_line(&mut child);
    finish(scene.runfence().args(["kill", "--all", "--key-file", "../keys"])).exits(0);
    wait(child).exits(137).says("run_killed");
}

#[test]
fn a_pause_freezes_a_sandbox_and_cuts_its_connections_until_it_is_lifted() {
    let scene = Scene::new();
    let script = r#"exec 7<> "/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}"; echo >&2; while ! read -t 0 <&7; do echo >&2; sleep 0.02; done; echo cut"#;
    let child = scene.command(script).stderr(File::create(scene.path("beats")).unwrap()).spawn().unwrap();
    assert!(eventually(|| !scene.read("beats").is_empty()));
    operate(&scene, "pause", None);
    let state =
        format!("pgrep -r T -f 'HTTPS_PROX[Y]' --ns $(pgrep -P $(pgrep -P {} bwrap)) || true", child.id());
    assert!(eventually(|| !scene.host(&state).is_empty()));
    let beats = scene.read("beats");
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(scene.read("beats"), beats);
    operate(&scene, "resume", None);
    assert_eq!(wait(child).exits(0).stdout, "cut\n");
}

#[test]
fn sigkill_loses_neither_log_nor_edits_and_the_next_start_clears_up() {
    let scene = Scene::new();
    let unlisted = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let request = format!("curl -sf --noproxy '' http://{}", unlisted.local_addr().unwrap());
    let mut child = started(&scene, &format!("echo bad > .bashrc; {request} || echo refused; sleep 1000"));
    assert_eq!(next_line(&mut child), "refused");
    // A live run is left alone.
    finish(scene.options().arg("true")).exits(0);
    assert_eq!(scene.count("home/.local/share/runfence/sandboxes"), 1);
    child.kill().unwrap();
    wait(child);
    assert_eq!(scene.events("network_request")[0]["host"], "127.0.0.1");
    finish(scene.options().arg("true"))
        .exits(0)
        .says("saved from a run that died")
        .says(r#"left out ".bashrc""#);
    assert_eq!(scene.count("home/.local/share/runfence/sandboxes"), 0);
    assert_eq!(scene.host("git apply ../home/.local/share/runfence/patches/*; ls -A"), "code\n");
}

#[test]
fn a_runs_files_last_for_that_run_alone() {
    let scene = Scene::new();
    let awkward = "mkdir -p a/b; echo a > a/b/c; chmod 0 a/b/c a/b a; p=$(printf 'd/%.0s' {1..1500}); mkdir -p $p; cd $p; mkdir -p $p";
    scene.run(&format!("touch ~/a /tmp/a; {awkward}")).says(r#"A "a/b/c""#);
    assert_eq!(scene.count("home/.local/share/runfence/sandboxes"), 0);
    assert_eq!(scene.run("find . ~ /tmp -name a").stdout, "");
}
