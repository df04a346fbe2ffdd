# A shell on a host with no sandbox. Commands that only read inside the project run unasked, and all else is held.
# The options are those of GNU's programs, git and ripgrep. docs/threat-model.md says what this cannot see.
profile: read-only-shell

runtime:
  lifetime_seconds: 3600
  working_directory: /work
  readable_paths: [/work]
  # .env, .ssh and other stores of credentials are closed without being listed.
  denied_paths: ["**/*.pem", "**/*.key"]

tools:
  allow: [shell]
  rules:
    shell:
      access: write
      repeatable: true
      args:
        command: {type: string, max_length: 200000}
      approval:
        unless:
          command:
            shell:
              variables: [LC_ALL=C, LANG=C, PAGER=cat, GIT_PAGER=cat, NO_COLOR=1]
              commands:
                # Moving about, and printing text.
                - {prefix: [cd], usage: {operands: [&read {path: read}]}}
                - {prefix: [pwd], usage: {flags: -L -P}}
                - {prefix: ["true"], usage: {}}
                - {prefix: ["false"], usage: {}}
                - {prefix: [whoami], usage: {}}
                - {prefix: [uname], usage: {flags: -a -m -r -s}}
                # Any other operand sets the clock.
                - {prefix: [date], usage: {flags: -u, operands: [{pattern: '\+.*', optional: true}]}}
                # A glob does not pass as text, so `echo /etc/*` is held.
                - {prefix: [echo], rest: &text {max_length: 10000}}
                # `%n` sets a variable.
                - {prefix: [printf], usage: {flags: --, operands: [{pattern: '([^%]|%[-0-9.]*[sd%])*'}], rest: *text}}
                - {prefix: [basename], usage: {rest: *text}}
                - {prefix: [dirname], usage: {rest: *text}}
                - {prefix: [which], usage: {flags: -a, rest: &name {pattern: '[a-zA-Z0-9_.+-]+'}}}
                - {prefix: [command, -v], usage: {rest: *name}}
                - {prefix: [type], usage: {rest: *name}}
                - {prefix: [test], usage: {flags: -e -f -d -s, operands: [*read]}}
                - {prefix: ["["], usage: {flags: -e -f -d -s, operands: [*read, {equals: "]"}]}}
                # What the script does is judged by this same list.
                - &bash {prefix: [bash, -c], usage: {operands: [{pattern: '(?s)[^-+].*'}]}}
                - {<<: *bash, prefix: [bash, -lc]}
                - {<<: *bash, prefix: [/bin/bash, -c]}
                - {<<: *bash, prefix: [/bin/bash, -lc]}
                - {<<: *bash, prefix: [sh, -c]}

                # Listing.
                - prefix: [ls]
                  usage:
                    flags: >-
                      -- -1 -a -A -C -d -F -G -h -i -l -n -p -r -R -s -S -t -X --all --almost-all --classify --color
                      --directory --group-directories-first --human-readable --recursive --reverse
                    options: {--color= --sort --time-style -I --ignore: *text}
                    rest: *read
                # Not -o or -R, which write. Tree reads `-Io a b` as `-I a -o b`, so -I must be a word of its own:
                # a usage that lists a name like `-ad` bundles no letters.
                - prefix: [tree]
                  usage:
                    - flags: &tree -a -d -f -F -h -i --dirsfirst --gitignore --noreport --prune
                      options: {-L: &number {pattern: '[-+]?[0-9]+[bkKMG]?'}}
                      rest: *read
                    - {flags: [*tree, -ad], options: {-L: *number, -I: *text}, rest: *read}
                # Not -exec, -ok, -delete, -fls, -fprint and their kind, which run or write.
                - prefix: [find]
                  usage:
                    flags: -a -and -o -or -not -depth -empty -executable -ls -print -print0 -prune -quit -readable -xdev
                    options:
                      -name -iname -path -ipath -wholename -regex -iregex -regextype -type -perm -printf: *text
                      -maxdepth -mindepth -mtime -mmin -size: *text
                      -newer: *read
                    rest: *read
                - {prefix: [du], usage: {flags: -a -c -h -k -m -s, options: {-d --max-depth: *number}, rest: *read}}
                - {prefix: [stat], usage: {options: {-c --format: *text}, rest: *read}}
                # Not -C, which writes, nor -z, which runs decompressors.
                - {prefix: [file], usage: {flags: -b -i --brief --mime --mime-type, rest: *read}}
                - {prefix: [realpath], usage: {rest: *read}}
                - {prefix: [readlink], usage: {flags: -e -f, rest: *read}}

                # Reading files.
                - {prefix: [cat], usage: {flags: -- -A -b -e -E -n -s -t -T -v --number, rest: *read}}
                - &head
                  prefix: [head]
                  usage: {flags: -- -NUM -q -v, options: {-n -c --lines --bytes: *number}, rest: *read}
                - {<<: *head, prefix: [tail]}
                - {prefix: [tac], usage: {rest: *read}}
                - prefix: [nl]
                  usage: {options: {-b: {one_of: [a, t, "n"]}, -w -v -i: *number, -n -s: {max_length: 3}}, rest: *read}
                - {prefix: [wc], usage: {flags: -- -c -l -L -m -w --bytes --chars --lines --words, rest: *read}}
                - prefix: [od]
                  usage: {flags: -a -b -c -x -v, options: {-A -t: {max_length: 3}, -N -j: *number}, rest: *read}
                - {prefix: [hexdump], usage: {flags: -C -c -v, options: {-n -s: *number}, rest: *read}}
                # It writes to any word that follows the file, even one that looks like an option.
                - {prefix: [xxd], usage: {operands: [{path: read, optional: true}]}}
                - {prefix: [md5sum], usage: {rest: *read}}
                - {prefix: [sha256sum], usage: {rest: *read}}
                - {prefix: [cmp], usage: {flags: -s, operands: [*read, *read]}}
                # Given folders, it would compare the closed files in them too.
                - prefix: [diff]
                  usage:
                    flags: -b -B -c -i -q -u -w -y --brief
                    options: {-U: *number}
                    operands: [&file {path: read, pattern: '.*[^./]\.([ch]|[a-zA-Z][a-zA-Z0-9]+)'}, *file]

                # Filters.
                - prefix: [cut]
                  usage: {flags: -s, options: {-d: {max_length: 1}, -b -c -f: {pattern: '[-0-9,]+'}}, rest: *read}
                - {prefix: [column], usage: {flags: -t, options: {-s: {max_length: 1}}, rest: *read}}
                - {prefix: [tr], usage: {flags: -c -d -s, rest: *text}}
                # Not -o or -T, which write, nor --compress-program, which runs.
                - prefix: [sort]
                  usage:
                    flags: -b -d -f -g -h -n -r -s -u -V --numeric-sort --reverse --unique
                    options: {-t: {max_length: 1}, -k: {pattern: '[0-9][0-9.,a-zA-Z]*'}}
                    rest: *read
                # A second operand is written.
                - {prefix: [uniq], usage: {flags: -c -d -i -u --count, operands: [{path: read, optional: true}]}}
                # Addresses with p, d, q, = or l, and s/// with g, i or p. Not -i, w or W, which write, e, which runs,
                # nor r or R, which read other files. In brackets a `/` would not end the expression, so they have none.
                - prefix: [sed]
                  usage:
                    - flags: &sed -- -n -E -r -s --quiet --silent --regexp-extended
                      operands:
                        - &sed-script
                          pattern: |-
                            (?x) ( [\ ;{}!,]
                            | [0-9$+~pdq=l]
                            | / ( [^/\\\[\n] | \\[^\nc] | \[\^?[^/\\\[\]\n^][^/\\\[\]\n]*\] )* /
                            | s/ ( [^/\\\[\n] | \\[^\nc] | \[\^?[^/\\\[\]\n^][^/\\\[\]\n]*\] )* / ( [^/\\\n] | \\[^\nc] )* / [gi]*
                            )*
                      rest: *read
                    - {flags: *sed, options: {-e --expression: *sed-script}, requires: -e --expression, rest: *read}
                # Lines by number or pattern, and their fields. Any more of the language could run or write.
                # A `/` comes only first or after `&&` or `,`, where it cannot be a division.
                - prefix: [awk]
                  usage:
                    options: {-F: {max_length: 2}}
                    operands:
                      - pattern: |-
                          (?x) ( ( F?NR \ * (==|>=|<=|<|>) \ * [0-9]+ | / ( [^/\\\[\n] | \\[^\n] )+ / ) \ * (&&|,) \ * )*
                          ( ( F?NR \ * (==|>=|<=|<|>) \ * [0-9]+ | / ( [^/\\\[\n] | \\[^\n] )+ / ) \ * )?
                          ( \{ \ * printf? ( [\ ,] | \$[0-9]+ | \$NF | F?NR | " ( [^"\\\n] | \\[nt] )* " )* ;? \ * \} )?
                    rest: *read
                # Members and indices. Any more of the language could read the environment.
                - prefix: [jq]
                  usage:
                    flags: -c -r -S
                    operands: [{pattern: '\.([a-zA-Z0-9_.]|\[[0-9]*\])*( *\| *(\.[a-zA-Z0-9_.]*|keys|length)(\[[0-9]*\])*)*'}]
                    rest: *read

                # Searching. A recursive search must be confined to names that cannot be closed, such as `*.py`.
                # So must one with -l, since enough answers to "does it hold this text?" spell out a secret.
                # Not --exclude, with which --include no longer confines it.
                - &grep
                  prefix: [grep]
                  usage:
                    - flags: &grep-flags >-
                        -- -NUM -a -b -c -E -F -G -h -H -i -I -l -L -n -o -P -q -s -v -w -x -z --color --count
                        --extended-regexp --files-with-matches --files-without-match --fixed-strings --ignore-case
                        --invert-match --line-number --no-filename --only-matching --perl-regexp --quiet
                        --with-filename --word-regexp
                      options: &grep-options
                        -A -B -C -m --after-context --before-context --context --max-count: *number
                        --color= --include --exclude-dir --binary-files: *text
                      operands: [*text]
                      rest: *read
                    - {flags: *grep-flags, options: &grep-e {<<: *grep-options, -e --regexp: *text}, requires: -e --regexp, rest: *read}
                    - &grep-r
                      flags: [*grep-flags, -r -R --recursive]
                      options: *grep-options
                      filters: --include
                      operands: [*text]
                      rest: *read
                    - {<<: *grep-r, options: *grep-e, requires: -e --regexp, operands: []}
                - {<<: *grep, prefix: [egrep]}
                - {<<: *grep, prefix: [fgrep]}
                # Not --pre, --hostname-bin or -z, which run. With no path it searches the folder, so it is no filter.
                - prefix: [rg]
                  usage:
                    - &rg
                      flags: &rg-flags >-
                        -- -c -F -H -i -l -n -N -o -P -s -S -U -v -w -x --case-sensitive --column --count
                        --files-with-matches --fixed-strings --heading --ignore-case --invert-match --line-number
                        --multiline --no-heading --only-matching --smart-case --with-filename --word-regexp
                      options: &rg-options
                        -A -B -C -m -M --after-context --before-context --context --max-count --max-columns --max-depth: *number
                        --color --sort -g --glob: *text
                      filters: -g --glob
                      operands: [*text]
                      rest: *read
                    - {<<: *rg, options: {<<: *rg-options, -e --regexp: *text}, requires: -e --regexp, operands: []}
                    - <<: *rg
                      filters: []
                      operands:
                        - *text
                        - &source
                          path: read
                          pattern: |-
                            (?x) [^*?\[]* \. ( c|cc|cfg|cpp|cs|css|go|h|hpp|html|ini|java|js|json|jsx|kt|lock|md|mjs|php|py|pyi
                            |rb|rs|rst|sh|sql|swift|toml|ts|tsx|txt|vue|xml|yaml|yml )
                      rest: *source
                    - {flags: -- --files --hidden, options: {<<: *rg-options, -t --type: *name}, requires: --files, rest: *read}

                # Git. Not -c, -C or other options before the subcommand, nor --output, -O, --ext-diff or --no-index.
                - &git-status
                  prefix: [git, status]
                  usage:
                    flags: -- -b -s -u --branch --ignored --porcelain --short --untracked-files
                    options: {-u= --porcelain= --untracked-files=: {pattern: '[a-z0-9]+'}}
                    rest: *read
                - &git-diff
                  prefix: [git, diff]
                  usage:
                    flags: &diff-flags >-
                      -- -b -M -p -s -w --cached --check --color --exit-code --name-only --name-status --no-color
                      --no-ext-diff --no-patch --numstat --patch --quiet --shortstat --staged --stat --summary --word-diff
                    options: &diff-options {-U= --unified= --stat= --color= --diff-filter=: *text}
                    rest: *read
                # Not -L, whose value names a file.
                - &git-log
                  prefix: [git, log]
                  usage: &log
                    flags:
                      - *diff-flags
                      - >-
                        -NUM -i --abbrev-commit --all --decorate --first-parent --follow --graph --merges --no-merges
                        --oneline --reverse
                    options:
                      <<: *diff-options
                      -n --max-count --skip: *number
                      --date= --decorate= --format= --pretty=: *text
                      # Git looks for -L first, even where a value should stand.
                      -G -S --after --author --before --grep --since --until: {pattern: '[^-].*'}
                    rest: *read
                - &git-show {prefix: [git, show], usage: *log}
                - {<<: *git-diff, prefix: [git, --no-pager, diff]}
                - {<<: *git-log, prefix: [git, --no-pager, log]}
                - {<<: *git-show, prefix: [git, --no-pager, show]}
                - {<<: *git-status, prefix: [git, --no-pager, status]}
                - &git-blame {prefix: [git, blame], usage: {flags: -- -e -l -s -w, options: {-L: {pattern: '[0-9,+]+'}}, rest: *read}}
                - {<<: *git-blame, prefix: [git, --no-pager, blame]}
                - {prefix: [git, shortlog], usage: {flags: -e -n -s --all --no-merges, rest: *read}}
                - {prefix: [git, rev-list], usage: {flags: --all --count --left-right, rest: *read}}
                # Not -O, which runs a pager.
                - prefix: [git, grep]
                  usage:
                    flags: -- -c -E -F -i -I -l -n -P -v -w --files-with-matches --line-number --name-only
                    options: {-A -B -C: *number}
                    operands: [*text, *source]
                    rest: *source
                - prefix: [git, ls-files]
                  usage: {flags: -- -c -d -m -o --cached --exclude-standard --modified --others, rest: *read}
                - {prefix: [git, ls-tree], usage: {flags: -- -d -r --name-only, rest: *read}}
                - prefix: [git, rev-parse]
                  usage: {flags: --abbrev-ref --is-inside-work-tree --short --show-toplevel --verify, rest: *read}
                - {prefix: [git, describe], usage: {flags: --always --tags}}
                - {prefix: [git, merge-base], usage: {rest: *read}}
                # With an operand, each of these would change something.
                - &git-branch {prefix: [git, branch], usage: {flags: -a -r -v --all --list --remotes --show-current}}
                - {<<: *git-branch, prefix: [git, --no-pager, branch]}
                - {prefix: [git, reflog], usage: {flags: -NUM}}
                - {prefix: [git, tag], usage: {flags: -l --list}}
                - {prefix: [git, remote], usage: {flags: -v}}
                - {prefix: [git, stash, list], usage: {}}

limits:
  max_tool_calls: 1000
  max_response_bytes: 200000
