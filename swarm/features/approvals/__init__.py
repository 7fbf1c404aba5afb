"""Permissions on tools, and calls and questions that wait for a person."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={
        "approvals": ("commands", "List what waits for a person."),
        "approve": ("commands", "Let a waiting call run."),
        "deny": ("commands", "Refuse a waiting call."),
        "answer": ("commands", "Answer an agent's question."),
        "grants": ("commands", "List standing approvals."),
        "revoke": ("commands", "Take back a standing approval."),
    },
    operations={"approvals": "operations"},
    obstacles="approvals.obstacles",
)
