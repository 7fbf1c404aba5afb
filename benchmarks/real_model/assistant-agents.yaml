# An assistant with reminders and a heartbeat. The limits only save time on a CPU.
timezone: Europe/Oslo
models:
  default:
    base_url: ${MODEL_URL}
    model: ${MODEL}
    body: {temperature: 0}
    context_window: 8192
    max_output_tokens: 160
    timeout: 900
agents:
  main:
    tools: [files, memory, session_search, skills, recall, delegate, schedule]
    budget: {iterations: 4}
    heartbeat: {every: 1d}
schedules:
  plants:
    cron: 0 8 * * *
    prompt: Read soil.txt, and tell me if a plant needs water.
