cases:
  - name: an object is not a list, and a null element passes only where it is optional
    manifest:
      profile: p
      tools:
        allow: [put, list, watch]
        rules:
          put: {args: {x: {type: object}}}
          list: {args: {x: {items: {optional: true, type: string}}}}
          watch: {when: [{args: {x: {items: {optional: true, equals: bad}}}, then: deny}]}
    steps:
      - {tool: put, args: {x: {}}, expect: allow}
      - {tool: put, args: {x: []}, expect: argument_invalid}
      - {tool: watch, args: {x: [null]}, expect: allow}
      - {tool: watch, args: {x: [null, bad]}, expect: condition_denied}
      - {tool: list, args: {x: [a, null]}, expect: allow}
  - name: a value that lacks only a source is held, whichever alternative asks for one
    manifest:
      profile: p
      tools: {allow: [send], rules: {send: {args: {to: {any_of: [{type: integer}, {from: [prompt]}]}}}}}
    steps:
      - {tool: send, args: {to: 7}, expect: allow}
      - {tool: send, args: {to: eve}, expect: untrusted_argument}
  - name: a condition matches what it cannot judge
    manifest:
      profile: p
      runtime: {working_directory: /work, readable_paths: [/work]}
      tools:
        allow: [t]
        rules:
          t:
            when:
              - {args: {either: {any_of: [{min: 5}, {from: [prompt]}]}}, then: deny}
              - {args: {file: {path: read}}, then: deny}
              - {args: {command: {argv: [[sudo]]}}, then: deny}
    steps:
      - {tool: t, args: {either: 4, file: /etc/motd, command: ls a=b=c}, expect: allow}
      - {tool: t, args: {either: four}, expect: condition_denied}
      - {tool: t, args: {file: "~/notes"}, expect: condition_denied}
      - {tool: t, args: {command: A=b=c sudo ls}, expect: condition_denied}
  - name: observe mode does not let alternatives through when one of them lacks its fact
    manifest:
      profile: p
      observe: {reason: trial}
      tools:
        allow: [pay]
        rules:
          pay:
            args: {amount: {any_of: [{max: 5}, {max: {fact: owed}}]}}
            facts: {owed: {optional: true}}
    steps:
      - {tool: pay, args: {amount: 9}, facts: {owed: 6}, expect: allow}
      - {tool: pay, args: {amount: 9}, expect: argument_invalid}
  - name: only a plain name or a long option carries a value after its equals sign
    manifest:
      profile: p
      runtime: {working_directory: /work, readable_paths: [/work]}
      tools: {allow: [shell], rules: {shell: {args: {command: {argv: [{prefix: [cat], rest: {path: read}}]}}}}}
    steps:
      - {tool: shell, args: {command: cat src/a=/b}, expect: allow}
      - {tool: shell, args: {command: cat -o=a}, expect: argument_invalid}
  - name: a result vouches for neither its nulls nor the names of its members
    manifest:
      profile: p
      tools:
        allow: [find, page, send]
        rules:
          find: {access: read}
          page: {access: read}
          send: {args: {to: {from: [{tool: find, field: email}, {tool: page, within: true}]}}}
    steps:
      - {tool: find, result: {email: [ann, null]}}
      - {tool: page, result: {the outer list: [{the inner text: ask bob}]}}
      - {tool: send, args: {to: [ann, bob]}, expect: allow}
      - {tool: send, args: {to: [null]}, expect: untrusted_argument}
      - {tool: send, args: {to: outer}, expect: untrusted_argument}
      - {tool: send, args: {to: inner}, expect: untrusted_argument}
  - name: an amount is not padded to three places, which could be thousands
    manifest: {profile: p, tools: {allow: [pay], rules: {pay: {args: {amount: {from: [prompt]}}}}}}
    run: {prompt: Pay 1.250 or 3.50}
    steps:
      - {tool: pay, args: {amount: 3.5}, expect: allow}
      - {tool: pay, args: {amount: 1.25}, expect: untrusted_argument}
  - name: a record with a list of owners is the subject's if each of them is
    manifest: {profile: p, tools: {allow: [get], rules: {get: {output: {bind: {owners: user_id}}}}}}
    steps:
      - {tool: get, result: {owners: [u1]}, expect: allow}
      - {tool: get, result: {owners: [u1, u2]}, expect: subject_mismatch}
      - {tool: get, result: {owners: []}, expect: subject_mismatch}
