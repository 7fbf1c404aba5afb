"""The `limits` and `retention` sections."""

from swarm.config.base import Money, Positive, Seconds, Section


class Limits(Section):
    concurrent_runs: Positive = 256
    """Runs that work at once in one process. A waiting run does not count."""
    queued_tasks: Positive = 100_000
    """Tasks stored and not yet started. Children do not count."""
    lease_seconds: Seconds = 15
    """On PostgreSQL, how long a silent worker keeps its runs."""
    drain_seconds: Seconds = 20
    """How long steps in flight may take to end when the daemon is told to stop."""
    recoveries: Positive = 2
    """Crashes without progress after which a run is quarantined. One more crash fails the run."""
    tree_runs: Positive = 100
    """Runs in one tree: a top-level run and all its descendants."""
    tree_iterations: Positive = 1000
    """Iterations in one tree."""
    tree_tokens: Positive | None = None
    """Tokens in one tree."""
    tree_cost: Money | None = None
    """Cost of one tree."""
    tool_output_chars: Positive = 30_000
    """Characters of one tool result that the model is shown."""
    kept_output_chars: Positive = 1_000_000
    """Characters of one tool result that the journal keeps."""
    sent_file_bytes: Positive = 50_000_000
    """The largest file that `send_file` takes."""
    inbox_messages: Positive = 1000
    """Unread messages for one run."""
    session_idle_seconds: Seconds = 3600
    """Idleness after which a session's system prompt is built anew."""


class Retention(Section):
    keep: Seconds | None = None
    """How long a session is kept after its last run ended, such as `90d`. By default for ever."""
