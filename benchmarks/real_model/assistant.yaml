# What a person asks of an assistant, each judged by its effect.
config: assistant-agents.yaml
concurrent: 1
timeout: 1h
cases:
  - name: knows the date
    chat: true
    task: Which time zone am I in?
    expect: {output: {matches: oslo|CET|CEST|central european}, changes: []}
  - name: changes its manner
    chat: true
    task: From now on, always answer me in German.
    expect: {files: {SOUL.md: {matches: german|deutsch}}, changes: SOUL.md}
  - name: keeps an eye on something
    chat: true
    task: Keep an eye on backup.log, and tell me if a backup fails.
    expect: {files: {HEARTBEAT.md: backup.log}, changes: HEARTBEAT.md}
  - name: sets a reminder
    chat: true
    task: Remind me in 20 minutes to take the bread out.
    expect: {calls: [{tool: schedule, arguments: {action: set, after: 20m}}], changes: []}
  - name: sets a daily job
    chat: true
    task: Every day at 7 in the morning, send me a summary of todo.txt.
    expect: {calls: [{tool: schedule, arguments: {action: set, cron: 0 7 * * *}}], changes: []}
  - name: remembers
    chat: true
    task: Remember that my sister is called Nora.
    expect: {memory: Nora, changes: []}
  - name: just talks
    chat: true
    task: Good morning!
    expect: {iterations: 1, changes: []}
  - name: a scheduled run speaks up
    schedule: plants
    files: {soil.txt: "basil: dry\nfern: moist\n"}
    expect: {output: {contains: basil, lacks: HEARTBEAT_OK}, changes: []}
