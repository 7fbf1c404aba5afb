"""What a control message may ask for, and the daemon's operation for each. No other is open to the bus."""

CONTROLS = {
    "show": "show",
    "cancel": "cancel",
    "steer": "steer",
    "resume": "resume",
    "signal": "waits.signal",
    "file": "files.read",
    "approvals": "approvals.list",
    "approve": "approvals.approve",
    "deny": "approvals.deny",
    "answer": "approvals.answer",
}
