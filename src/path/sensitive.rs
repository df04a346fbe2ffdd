//! The paths that stay closed inside an allowed folder, unless they are listed themselves.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::PathAccess;
use super::alternatives::expand;
use super::closed::{ALIASES, Exception, GROUPS, Group, TEMPLATE_ENDINGS};
use super::fold::fold;
use super::normal::{NormalPath, prefixes};

/// One sensitive name, with its choices and aliases spelled out. All that is beneath it is closed too.
#[derive(Debug)]
pub(crate) struct ClosedName {
    /// Whether it starts at the root. Otherwise it matches at any depth.
    pub rooted: bool,
    /// In lower case. Each may hold one `*`.
    pub components: Vec<String>,
    group: &'static Group,
}

impl ClosedName {
    fn is_closed_to(&self, access: PathAccess) -> bool {
        self.group.closed_to == PathAccess::Read || access == PathAccess::Write
    }

    /// Whether the folded `prefix` of a path ends in this name, and the `rest` of the path is no exception.
    fn closes(&self, prefix: &str, rest: &str) -> bool {
        let mut names = prefix.rsplit('/').filter(|name| !name.is_empty());
        // In a folder's name a `*` is never empty. Or `*.git/config` would stay closed in a `.git` that is listed.
        let next_fits = |(above, wanted): (usize, &String)| {
            names.next().is_some_and(|name| fits(wanted, name) && (above == 0 || name.len() >= wanted.len()))
        };
        self.components.iter().rev().enumerate().all(next_fits)
            && (!self.rooted || names.next().is_none())
            && !match self.group.exception {
                Some(Exception::Templates) => is_template(prefix),
                Some(Exception::Worktrees) => {
                    rest.strip_prefix("/worktrees/").is_some_and(|rest| rest.contains('/'))
                }
                Some(Exception::Folders) => !rest.is_empty(),
                None => false,
            }
    }
}

fn is_template(path: &str) -> bool {
    let word = path.rsplit_once("/.env").and_then(|(_, rest)| rest.strip_prefix(['-', '_']));
    TEMPLATE_ENDINGS.iter().any(|ending| path.ends_with(ending) || word == ending.strip_prefix('.'))
}

fn fits(wanted: &str, name: &str) -> bool {
    match wanted.split_once('*') {
        Some((head, tail)) => name.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
        None => wanted == name,
    }
}

/// Every name that is closed to `access`.
pub(crate) fn closed_names(access: PathAccess) -> impl Iterator<Item = &'static ClosedName> {
    static NAMES: LazyLock<Vec<ClosedName>> = LazyLock::new(|| GROUPS.iter().flat_map(spell_out).collect());
    NAMES.iter().filter(move |name| name.is_closed_to(access))
}

fn spell_out(group: &'static Group) -> impl Iterator<Item = ClosedName> {
    // A test shows that every entry expands.
    let chosen = group.names.split_whitespace().flat_map(expand).flatten();
    let aliased = chosen.flat_map(|name| {
        match ALIASES.iter().find_map(|(start, aliases)| Some((aliases, name.strip_prefix(start)?))) {
            Some((aliases, rest)) => aliases.iter().map(|alias| [alias, rest].concat()).collect(),
            None => vec![name],
        }
    });
    aliased.map(move |name| ClosedName {
        rooted: name.starts_with('/'),
        components: name.trim_start_matches('/').split('/').map(str::to_owned).collect(),
        group,
    })
}

/// The closed names by their last component, so that a check costs the same however long the list is.
#[derive(Default)]
struct Index {
    exact: HashMap<&'static str, Vec<&'static ClosedName>>,
    /// With the text before and after the `*`.
    starred: Vec<(&'static str, &'static str, &'static ClosedName)>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    for name in closed_names(PathAccess::Write) {
        let last = name.components.last().map_or("", String::as_str);
        match last.split_once('*') {
            Some((head, tail)) => index.starred.push((head, tail, name)),
            None => index.exact.entry(last).or_default().push(name),
        }
    }
    index
});

impl Index {
    /// The names whose last component may be `last`.
    fn ending_in(&self, last: &str) -> impl Iterator<Item = &'static ClosedName> {
        let starred =
            self.starred.iter().filter(move |(head, tail, _)| last.starts_with(head) && last.ends_with(tail));
        self.exact.get(last).into_iter().flatten().chain(starred.map(|(.., name)| name)).copied()
    }
}

/// Why `path` is sensitive, leaving aside its first `lifted` components. The reason completes "the path ...".
pub(crate) fn sensitivity(path: &NormalPath, access: PathAccess, lifted: usize) -> Option<&'static str> {
    let folded = fold(path.as_str());
    prefixes(&folded).skip(lifted).find_map(|prefix| {
        let (last, rest) = (prefix.rsplit('/').next()?, folded.get(prefix.len()..)?);
        let name =
            INDEX.ending_in(last).find(|name| name.is_closed_to(access) && name.closes(prefix, rest))?;
        Some(name.group.reason)
    })
}

/// Whether `name` could be the last component of a path that is sensitive or malformed, in a folder that is neither.
pub(crate) fn may_end_closed_name(name: &str) -> bool {
    !name.is_ascii() || name.contains(['/', '\\', '\0']) || INDEX.ending_in(&fold(name)).next().is_some()
}

/// Whether `path` is the start of a longer closed name, as `.vscode` is of `.vscode/tasks.json`.
pub(crate) fn starts_closed_name(path: &NormalPath) -> bool {
    let folded = fold(path.as_str());
    let names: Vec<_> = folded.split('/').skip(1).collect();
    closed_names(PathAccess::Write).any(|closed| {
        (1..closed.components.len()).filter_map(|length| names.len().checked_sub(length)).any(|start| {
            (start == 0 || !closed.rooted)
                && closed
                    .components
                    .iter()
                    .zip(names.iter().skip(start))
                    .all(|(wanted, name)| fits(wanted, name))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks whether each path is sensitive to read and to write, as it is given and in upper case.
    fn assert_closed(paths: &str, expected: [bool; 2]) {
        for text in paths.split_whitespace().flat_map(|text| [text.to_owned(), text.to_uppercase()]) {
            let path = NormalPath::parse(&text, NormalPath::parse("/work", None).ok().as_ref()).unwrap();
            let closed =
                [PathAccess::Read, PathAccess::Write].map(|access| sensitivity(&path, access, 0).is_some());
            assert_eq!(closed, expected, "{text}");
        }
    }

    #[test]
    fn every_entry_is_well_formed_and_closes_what_it_names() {
        for entry in GROUPS.iter().flat_map(|group| group.names.split_whitespace()) {
            assert!(expand(entry).is_ok() && entry == entry.to_lowercase(), "{entry}");
        }
        for name in closed_names(PathAccess::Write) {
            assert!(
                name.components.iter().all(|part| !part.is_empty() && part.matches('*').count() < 2),
                "{name:?}"
            );
            let start = if name.rooted { "" } else { "/a" };
            let text = format!("{start}/{}", name.components.join("/").replace('*', "x"));
            let path = NormalPath::parse(&text, None).unwrap();
            assert!(sensitivity(&path, name.group.closed_to, 0).is_some(), "{text}");
        }
    }

    #[test]
    fn the_manual_prints_the_list() {
        let section = |group: &Group| {
            let access = if group.closed_to == PathAccess::Read { "reading and writing" } else { "writing" };
            let lines: Vec<_> = group.names.lines().map(str::trim).collect();
            format!(
                "\nClosed to {access}, since it {}:\n\n```text\n{}\n```\n",
                group.reason,
                lines.join("\n")
            )
        };
        let list: String = GROUPS.iter().map(section).collect();
        let page = include_str!("../../docs/manifest.md").replace("\r\n", "\n");
        assert!(
            page.ends_with(&format!("### The list\n{list}")),
            "end docs/manifest.md with:\n### The list\n{list}"
        );
        for (start, aliases) in ALIASES {
            let row = format!("| `{start}` | `{}` |", aliases.join("`, `"));
            assert!(page.contains(&row), "docs/manifest.md lacks {row}");
        }
        assert!(TEMPLATE_ENDINGS.iter().all(|ending| page.contains(&format!("`{ending}`"))));
    }

    #[test]
    fn logins_are_closed_wherever_each_system_keeps_them() {
        let paths = "/home/a/.config/gh/hosts.yml /Users/a/Library/Preferences/netlify/config.json
            /mnt/c/Users/a/AppData/Roaming/gcloud/credentials.db /root/.yarnrc.yml /private/etc/master.passwd
            /home/a/.claude/.credentials.json /home/a/.codex/auth.json /home/a/.factory/auth.v2.file
            /home/a/.continue/config.yaml /home/a/.m2/settings.xml /Users/a/Library/Cookies/a infra/kubeconfig
            /home/a/.cursor/mcp.json /home/a/.config/uv/uv.toml .env-local .env_prod .claude/worktrees/a/.env";
        assert_closed(paths, [true, true]);
    }

    #[test]
    fn an_exception_opens_no_more_than_it_names() {
        let open = ".env.sample .env.local.template .env.dist .envrc.example .env-example.dist .env-example .env_sample
            .claude/worktrees/a/src/lib.rs .codex/worktrees/1f/a/README.md pkg/kubeconfig/load.go
            app/library/cookies/jar.py .claude/worktrees/a/.env.example";
        assert_closed(open, [false, false]);
        let unwritable = ".claude/worktrees .claude/worktrees/a .claude/worktrees/a/.git .claude/worktrees/a/.mcp.json
            .claude/worktrees/a/.claude/settings.json .claude/skills/worktrees/a/b .git/worktrees/a/config.worktree
            .husky/pre-commit.sample .gitmodules .yarnrc.yml .continue/config.yaml";
        assert_closed(unwritable, [false, true]);
        assert_closed(".env.sample.local .env-prod-sample .ssh/id.example .aws/worktrees/a/b", [true, true]);
    }

    #[test]
    fn listing_a_repository_opens_its_configuration() {
        let is_closed = |text, lifted| {
            sensitivity(&NormalPath::parse(text, None).unwrap(), PathAccess::Write, lifted).is_some()
        };
        assert!(is_closed("/work/.git/config", 1) && is_closed("/work/bare.git/config", 1));
        assert!(!is_closed("/work/.git/config", 2));
    }

    #[test]
    fn system_state_and_credentials_are_closed_to_all_access() {
        let paths = "/proc /proc/self/environ /sys/a /dev/null /run/a /var/run/docker.sock /etc/shadow /etc/shadow-
            .ssh/id a/.aws/credentials .gnupg .kube/config .docker/config.json .netrc .git-credentials .npmrc .pypirc
            .envrc .env .env/a .env.local .env. .env.example.bak .env.example/.env";
        assert_closed(paths, [true, true]);
    }

    #[test]
    fn names_that_a_file_system_folds_together_are_closed_too() {
        assert_closed(
            ".\u{17f}sh .\u{212a}ube .ßh .\u{1e9e}h /\u{17f}ys .e\u{200c}nv \u{feff}.aws",
            [true, true],
        );
        assert_closed(".pro\u{fb01}le .g\u{131}t/config", [false, true]);
    }

    #[test]
    fn what_would_run_later_is_closed_to_writing() {
        let paths = ".git a/.git/hooks/x .gitconfig .config/git/config .bashrc .profile .zshenv .tcshrc
            .config/fish/config.fish /etc/profile.d/a.sh /etc/crontab /etc/cron.d/a /var/spool/cron/root
            /etc/systemd/system/a.service .config/systemd/user/a .config/autostart/a Library/LaunchAgents/a
            .mcp.json .claude/settings.json .cursor/mcp.json .vscode/mcp.json .vscode/tasks.json
            .vscode/settings.json .codex/config.toml .gemini/settings.json .config/Code/User/mcp.json";
        assert_closed(paths, [false, true]);
    }

    #[test]
    fn ordinary_project_files_are_open() {
        let paths = ".env.example .environment a.env .gitignore .gitattributes .dockerignore
            src/cron.rs cron/job.py run/a dev/a proc sys/a var/run etc/shadow etc/profile src/git/mod.rs fish/a
            systemd/a.service settings.json user/settings.json docs/mcp.json .vscode/extensions.json
            / /process /running /var/runtime /etc/shadows /etc/hosts";
        assert_closed(paths, [false, false]);
    }
}
