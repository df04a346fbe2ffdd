manifest:
  profile: shell
  tools:
    allow: [confined, open]
    rules:
      confined: {args: {command: {argv: [{prefix: [cd], rest: {one_of: [src]}}]}}}
      open: {args: {command: {argv: [[cd]]}}}
cases:
  - name: cd alone goes to the home directory, which a limit on its words does not name
    steps:
      - {tool: confined, args: {command: cd src}, expect: allow}
      - {tool: confined, args: {command: cd}, expect: argument_invalid}
      - {tool: open, args: {command: cd}, expect: allow}
