profile: support
runtime: {lifetime_seconds: 600}
tools:
  allow: [lookup_order, issue_refund]
  rules:
    lookup_order:
      access: read
      args: {order: {pattern: "A-[0-9]{1,8}"}}
    issue_refund:
      access: write # a write waits for a person
      args: {order: {pattern: "A-[0-9]{1,8}"}, amount: {min: 0.01, max: 500}}
limits: {max_tool_calls: 6, max_response_bytes: 50000}
