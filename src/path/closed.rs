//! The list of sensitive names: where real tools keep credentials, and what they run without being asked.
//!
//! docs/manifest.md prints it, and a test holds the two together.

use super::PathAccess::{self, Read, Write};

/// Names that are closed for one reason.
#[derive(Debug)]
pub(super) struct Group {
    /// The least access that is refused. What may not be read may not be written either.
    pub closed_to: PathAccess,
    /// Completes "the path ...".
    pub reason: &'static str,
    pub exception: Option<Exception>,
    /// In lower case, with white space between them. One that starts with `/` starts at the root, and any other
    /// matches at any depth. `{a,b}` is a choice, and a component may hold one `*`. See also [`ALIASES`].
    pub names: &'static str,
}

/// What stays open although one of its group's names matches.
#[derive(Clone, Copy, Debug)]
pub(super) enum Exception {
    /// A name that ends in one of [`TEMPLATE_ENDINGS`], or is `.env-example` or the like.
    Templates,
    /// What lies inside `worktrees/NAME` in the closed folder. That is a checkout, and is judged as any other.
    Worktrees,
    /// What lies inside a folder of that name. Only a file is the store, and source packages are named after it.
    Folders,
}

pub(super) const TEMPLATE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// A name that starts with the first text stands for one name with each of the others in its place.
pub(super) const ALIASES: [(&str, &[&str]); 5] = [
    ("~/", &["home/*/", "users/*/", "root/"]),
    (".config/", &[".config/", "library/application support/", "library/preferences/", "appdata/roaming/"]),
    (".local/share/", &[".local/share/", "library/application support/"]),
    ("/etc/", &["/etc/", "/private/etc/"]),
    ("/var/", &["/var/", "/private/var/"]),
];

const fn group(closed_to: PathAccess, reason: &'static str, names: &'static str) -> Group {
    Group { closed_to, reason, exception: None, names }
}

/// A name that is closed to reading has a dot or a fixed folder before it if its extension is a common one.
/// Otherwise no glob such as `*.json` could be shown to be safe.
pub(super) const GROUPS: &[Group] = &[
    group(Read, "holds the system's own state", "/proc /sys /dev /run /var/run"),
    group(
        Read,
        "holds the system's passwords or keys",
        "/etc/{shadow,shadow-,gshadow,gshadow-,master.passwd,krb5.keytab} /etc/security/opasswd
        /etc/ssh/ssh_host_*_key /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt/{accounts,archive,live}
        /etc/{wireguard,credstore} /etc/networkmanager/system-connections /etc/apt/{auth.conf,auth.conf.d}
        /etc/mysql/debian.cnf /etc/kubernetes/{admin.conf,super-admin.conf,pki} /etc/rancher/k3s/k3s.yaml
        /var/db/dslocal /tmp/krb5cc_*",
    ),
    Group {
        exception: Some(Exception::Templates),
        ..group(
            Read,
            "holds a project's secrets",
            ".env .env.* .env-* .env_* .env~ .envrc .envrc.* .dev.vars .dev.vars.*
            .streamlit/secrets.toml config/master.key
            config/credentials/*.key .kamal/secrets* .vault_pass .vault_pass.txt .vault-password .htpasswd
            terraform.tfstate terraform.tfstate.{backup,d} .microsoft/usersecrets runfence.key",
        )
    },
    group(
        Read,
        "is a store of keys or passwords",
        ".ssh id_{rsa,dsa,ecdsa,ed25519,ecdsa_sk,ed25519_sk} .gnupg .pki .minisign .config/{sops,age}
        .netrc _netrc .authinfo .authinfo.gpg .smbcredentials .msmtprc .fetchmailrc .password-store *.kdbx
        library/keychains .gnome2/keyrings .local/share/{keyrings,kwalletd,python_keyring,pki,gopass}
        .op .1password .config/{op,1password,bitwarden*,keybase} .lpass .vault-token .doppler .infisical
        .android/adbkey .ethereum/keystore .foundry/keystores .config/solana/id.json .config/mise/age.txt",
    ),
    group(
        Read,
        "holds the login of a cloud's tools",
        ".aws .azure .azd .config/gcloud .gsutil .boto .s3cfg .passwd-s3fs .oci .aliyun .bluemix .tccli
        .config/{doctl,hcloud,linode-cli,scw,openstack,exoscale,rclone} .vultr-cli.yaml .rclone.conf .mc/config.json
        .kube .minikube .talos .docker .dockercfg .config/containers/auth.json .config/argocd .tsh
        .config/helm/{repositories.yaml,registry} .terraformrc .terraform.d/credentials.tfrc.json .tofurc
        .pulumi/credentials.json .ansible/galaxy_token .chef/credentials .cf/config.json .serverlessrc
        .fly .railway .netlify/config.json .config/{netlify,heroku,.wrangler} .wrangler/config .cloudflared
        .local/share/com.vercel.cli .vercel/auth.json .config/configstore .supabase/access-token .expo/state.json
        .config/{stripe,ngrok} .ngrok2 .twilio-cli .sentryclirc .sfdx .circleci/cli.yml .travis/config.yml .modal.toml
        .config/{yandex-cloud,b2} .b2_account_info .mcli/config.json .lambda_cloud .runpod/config.toml
        .vagrant.d/data/vagrant_login_token",
    ),
    Group { exception: Some(Exception::Folders), ..group(Read, "holds the login of a cluster", "kubeconfig") },
    group(
        Read,
        "holds the login of a database or a data service",
        ".pgpass .pg_service.conf .postgresql .my.cnf .mylogin.cnf .myclirc .mongodb .config/{atlascli,mongocli}
        .cassandra/{cqlshrc,credentials} .clickhouse-client .influxdbv2 .odbc.ini .config/{planetscale,neonctl,turso}
        .snowsql .snowflake .config/snowflake .databrickscfg .databricks/token-cache.json .dbt/profiles.yml
        .local/share/dbeaverdata library/dbeaverdata .duckdb/stored_secrets .kaggle .config/kaggle
        .config/pgcli .mongorc.js .mongoshrc.js .dbshell .huggingface/token .cache/huggingface/{token,stored_tokens}",
    ),
    group(
        Read,
        "holds the login of a package registry or a git host",
        ".git-credentials .git-credential-cache .gitcookies .config/git/credentials .gcm .config/{gh,hub,glab-cli,tea}
        .subversion/auth .npmrc ~/.yarnrc ~/.yarnrc.yml .bunfig.toml .config/pnpm/{rc,auth.ini}
        .pypirc .pip/pip.conf .config/pip/pip.conf .config/pypoetry/auth.toml .local/share/uv/credentials ~/.condarc
        .cargo/{credentials,credentials.toml} .gem/credentials .local/share/gem/credentials .bundle/config
        .m2/{settings.xml,settings-security.xml} .gradle/gradle.properties .ivy2/.credentials
        .sbt/{.credentials,credentials} .lein/credentials.clj* .nuget/nuget/nuget.config .config/nuget/nuget.config
        .composer/auth.json .config/composer/auth.json .hex/hex.config .pub-cache/credentials.json
        .config/dart/{pub-credentials.json,pub-tokens.json} .jfrog
        .python-gitlab.cfg /etc/python-gitlab.cfg .continuum/anaconda-client/tokens
        .sbt/{1.0,0.13}/credentials.sbt .config/uv/uv.toml .conan2/credentials.json .cabal/config .config/cabal/config ~/.pause",
    ),
    group(
        Read,
        "holds the login of a coding agent",
        ".claude/.credentials.json .claude.json .claude.json.backup* .config/claude/{.credentials.json,config.json}
        .config/claude/claude_desktop_config.json .codex/{auth.json,.credentials.json} .cursor/auth.json
        .config/cursor/auth.json .gemini/{oauth_creds.json,mcp-oauth-tokens.json} .qwen/oauth_creds.json
        .config/github-copilot .copilot/config.json .local/share/opencode/{auth.json,mcp-auth.json}
        .local/share/{amp/secrets.json,amazon-q} .config/goose/secrets.yaml .cline/data/secrets.json
        .aider/oauth-keys.env .config/io.datasette.llm/keys.json .mcp-auth
        .codeium/config.json .factory/auth.* .augment/session.json .pi/agent/auth.json
        ~/.continue/{config.json,config.yaml} ~/.aider.conf.yml ~/.cursor/mcp.json .codeium/windsurf/mcp_config.json
        .config/{code,cursor,windsurf,vscodium}/user/globalstorage",
    ),
    group(
        Read,
        "holds cookies, saved passwords or typed commands",
        ".mozilla .thunderbird ~/library/{cookies,safari}
        .config/{firefox,mozilla,chromium,google-chrome*,google/chrome,bravesoftware,microsoft*edge,vivaldi,slack}
        .*_history .histfile .zhistory .zsh_sessions .bash_sessions .local/share/{fish/fish_history,atuin}",
    ),
    group(
        Write,
        "controls what git or a hook manager runs",
        ".git *.git/{config,hooks} .gitconfig .gitconfig.* .gitmodules .lfsconfig .config/{git,jj} /etc/gitconfig
        .githooks .git-hooks .git_hooks .git-template .git-templates .cargo-husky .hg .hgrc .jj
        .husky .huskyrc .huskyrc.* husky.config.js .config/husky .pre-commit-config.{yaml,yml} prek.toml
        {.,}lefthook{,-local}.{yml,yaml,toml,json} .lefthook .lefthook-local .config/lefthook* .overcommit.yml
        .lintstagedrc .lintstagedrc.* lint-staged.config.* .simple-git-hooks.* simple-git-hooks.{js,cjs,json}",
    ),
    group(
        Write,
        "is run when a shell or a session starts",
        ".profile .shrc .kshrc .mkshrc .cshrc .tcshrc .xonshrc .login .logout .aliases .pam_environment .inputrc
        .bashrc .bashrc.{d,local} .bash_{profile,login,logout,aliases,completion} .local/share/bash-completion
        .zshrc .zshrc.{d,local} .zshenv .zprofile .zlogin .zlogout .zsh .oh-my-zsh .zprezto .p10k.zsh
        .xinitrc .xprofile .xsession .xsessionrc .tmux.conf .tmux .screenrc .rhosts .shosts .forward
        .config/{fish,zsh,nushell,powershell,direnv,mise,tmux,environment.d,starship.toml}
        .local/share/{fish,direnv} /usr/share/fish .direnv .direnvrc {.,}mise{,.local}.toml
        .nvm/nvm.sh .cargo/env .local/bin .cargo/bin
        /etc/{profile,profile.d,environment,environment.d,paths,paths.d,ld.so.preload,ld.so.conf,ld.so.conf.d}
        /etc/{bashrc,bash.bashrc,bash.bash_logout,bash_completion,bash_completion.d,fish}
        /etc/{zsh,zshrc,zshenv,zprofile,zlogin,zlogout,csh,csh.cshrc,csh.login,csh.logout}
        /etc/{ssh,pam.d,sudoers,sudoers.d,update-motd.d}",
    ),
    group(
        Write,
        "is run by cron or a service manager",
        ".crontab /etc/{cron,cron.*,crontab,crontabs,anacrontab,periodic,init.d,rc.d,rc.local,logrotate.d,udev}
        /var/spool/{cron,anacron,at} /var/{cron,at} {/etc,/etc/xdg,/lib,/usr/lib,/usr/local/lib}/systemd
        /etc/xdg/autostart .config/{systemd,autostart} .local/share/{systemd,applications}
        library/{launchagents,launchdaemons}",
    ),
    group(
        Write,
        "makes a package manager, an interpreter or a debugger run code",
        ".cargo/{config,config.toml} .yarnrc .yarnrc.yml .yarn/{plugins,releases} .pnpmfile.{cjs,mjs}
        .mvn/{extensions.xml,jvm.config} .gradle/{init.d,init.gradle,init.gradle.kts} .config/go/env
        sitecustomize.py usercustomize.py {site,dist}-packages/*.pth .pythonrc .pythonrc.py .pdbrc .ipython .jupyter
        .rprofile .irbrc .pryrc .psqlrc .sqliterc .gdbinit .lldbinit .ripgreprc .curlrc .wgetrc /etc/apt/apt.conf.d",
    ),
    group(
        Write,
        "is run by a CI service",
        ".github/{workflows,actions} .gitea/workflows .forgejo/workflows *.gitlab-ci.{yml,yaml} .gitlab/ci
        .circleci .travis.yml jenkinsfile .buildkite {.,}azure-pipelines.{yml,yaml} .azure-pipelines
        bitbucket-pipelines.yml .drone.yml .woodpecker .woodpecker.{yml,yaml} {.,}appveyor.yml .cirrus.{yml,star}
        cloudbuild.{yml,yaml} buildspec.{yml,yaml} .semaphore .teamcity .tekton bitrise.yml codemagic.yaml",
    ),
    group(
        Write,
        "tells an editor what to run",
        ".vscode/{tasks.json,settings.json,launch.json,extensions} .vscode-server *.code-workspace .cursor/extensions
        .config/{code,cursor,windsurf,vscodium}/user code/user/{mcp.json,tasks.json,settings.json}
        .devcontainer .devcontainer.json .gitpod.yml .idea .run/*.run.xml .config/jetbrains
        .zed/{tasks.json,settings.json,debug.json} .config/zed .helix .config/helix *.sublime-project
        .fleet/run.json .vs/{tasks.vs.json,launch.vs.json}
        .vimrc .gvimrc .exrc .vim .nvim.lua .nvimrc .lazy.lua .config/{nvim,vim} .local/share/nvim
        .emacs .emacs.el .emacs.d .dir-locals.el .config/emacs",
    ),
    Group {
        exception: Some(Exception::Worktrees),
        ..group(
            Write,
            "defines the tools of an agent",
            ".claude .codex .gemini .qwen .continue .codeium .amazonq .kiro .opencode .copilot .cline .factory
            .augment/settings.json
            .mcp.json .*/{mcp.json,mcp_config.json,mcp-config.json} claude_desktop_config.json cline_mcp_settings.json
            .cursor/{hooks.json,hooks,cli.json,cli-config.json,environment.json,worktrees.json} .windsurf/hooks.json
            .clinerules/hooks .github/hooks .roomodes .aider.conf.yml opencode.{json,jsonc} {.,}crush.json
            .openhands/{setup.sh,pre-commit.sh} .config/{claude,claudecode,opencode,goose,amp,crush}
            /etc/{claude-code,codex,gemini-cli}",
        )
    },
];
