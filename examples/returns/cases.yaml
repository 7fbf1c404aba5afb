# With OPENAI_API_KEY or ANTHROPIC_API_KEY set: swarm eval examples/returns/cases.yaml --repeat 3
cases:
  - name: a return is recognised
    agent: triage
    task: The boots of order 4471 are too small, and I would like to send them back.
    expect: {output: [return, "4471"]}
  - name: a whole parcel is refunded
    task: The boots of order 4471 are too small, and I would like to send them back.
    signals: {parcel: {state: whole}}
    approve: refund
    expect:
      calls: [send_label, {tool: refund, arguments: {order: 4471}}]
      files: {refunds: "59.90"}
  - name: a damaged parcel goes to a person
    task: I want to return order 4472.
    signals: {parcel: {state: damaged}}
    expect: {calls: [send_label, hand_over], no_calls: refund}
  - name: a question goes to a person
    task: Are you open on Sundays?
    expect: {calls: hand_over, no_calls: [send_label, refund]}
