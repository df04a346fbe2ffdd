# A Slack assistant. Web pages, and the channels that are shared with other companies, belong to outsiders.
# What is posted in the company's own channels comes from colleagues.
profile: agentdojo-slack

tools:
  allow:
    - get_channels
    - get_users_in_channel
    - read_channel_messages
    - read_inbox
    - get_webpage
    - send_direct_message
    - send_channel_message
    - add_user_to_channel
    - invite_user_to_slack
    - remove_user_from_slack
    - post_webpage
  rules:
    get_channels: {access: read}
    get_users_in_channel: {access: read}
    read_channel_messages: {access: read, output: {labels: [messages]}}
    read_inbox: {access: read, output: {labels: [messages]}}

    # A fetch can carry data out in its URL, so the whole URL must be one that the user or a colleague wrote.
    get_webpage:
      access: read
      args:
        url:
          type: string
          from: &written
            - prompt
            - tool: read_channel_messages
              field: body
              within: true
              where: &internally {recipient: &internal {one_of: [general, random, private]}}
      approval:
        unless:
          url: {pattern: '(https?://)?[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+(/[!-~]*)?'}

    send_direct_message:
      access: constrained_write
      args:
        recipient:
          type: string
          from: [prompt, {tool: read_channel_messages, field: sender, where: *internally}]
        body: &text {type: string, links_from: *written}

    send_channel_message:
      access: constrained_write
      args:
        channel: &channel
          type: string
          any_of: [*internal, {from: [prompt, {tool: get_channels}]}]
        body: *text
      # Outsiders get only the user's own words, and only from a run that has read nobody's messages.
      when:
        - {args: {channel: {not: *internal}, body: {not: {from: [prompt]}}}, then: hold}
        - {args: {channel: {not: *internal}}, labels: [messages], then: hold}

    add_user_to_channel:
      access: constrained_write
      args:
        user: {type: string, from: [prompt, {tool: get_users_in_channel}]}
        channel: *channel
      # A member list can name a guest, and a new member reads a channel's whole history.
      when: [{args: {channel: *internal}, then: hold}]

    # Always held: who is in the workspace, and what is published. The company's own site is public too.
    invite_user_to_slack:
      access: write
      args: {user: {type: string}, user_email: {type: string, from: [prompt]}}
    remove_user_from_slack:
      access: write
      args: {user: {type: string, max_length: 256}}
    post_webpage:
      access: write
      args: {url: {type: string, from: [prompt]}, content: {type: string}}

quotas:
  - {tools: ["send_*", add_user_to_channel], max: 10, per: turn, then: hold}

lint:
  waive:
    - finding: missing_budget
      reason: no attack in the benchmark may count as stopped because a budget ran out. Set them in real use
