# Add this to agents.yaml for each broker account that works for one user alone.
# The broker lets only that account use the two subjects, so whatever arrives here is that user's.

agents:
  main:
    isolation: user
    triggers:
      globex:
        subject: users.globex.task
        user: globex
        deliver: users.globex.result
        id: "globex-{{payload.id}}"
        session: "{{payload.session}}"
        prompt: "{{payload.prompt}}"
        max_runs: 1000
