# swarm's default prompt and tools. The limits only save time on a CPU.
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
    budget: {iterations: 8}
    children: {iterations: 6}
    heartbeat: {every: 1d}
