# Try: swarm --config examples/browser/agents.yaml run "Open example.org, and tell me what it looks like."
# It needs: the extras mcp and files, and `pip install playwright && playwright install chromium`
mcp:
  browser:
    command: playwright
    args: [mcp, --browser=chromium, --headless, --isolated]
    cwd: output    # the model can have it write files there, so not beside this one
    start_timeout: 1m
    # Only these: the others can run code on this machine, or upload its files.
    include: [browser_navigate*, browser_snapshot, browser_click, browser_type, browser_select_option, browser_press_key,
              browser_wait_for, browser_take_screenshot, browser_close]
agents:
  main:
    instructions: Use the browser. A snapshot gives a page's text and its elements; a screenshot shows how it looks.
    tools: [recall]
    mcp: [browser]
