profile: rig-support
runtime: {lifetime_seconds: 900}
tools:
  allow: [read_ticket, issue_refund]
  rules:
    read_ticket:
      access: read
      args: {id: {type: integer, min: 1, max: 99999}}
      output: {fields: [text]}
    issue_refund:
      access: write
      args:
        order_id: {type: string, pattern: "A-[0-9]{1,8}"}
        amount: {type: number, min: 0.01, max: 500}
replies: {link_hosts: [help.example]}
limits: {max_tool_calls: 6, max_retries_per_tool: 1, max_response_bytes: 10000, max_denials: 5, max_holds: 2}
