"""Memory files in the prompt, and the archive of transcripts."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={
        "memory": ("commands", "Show, edit and trace memory files."),
        "search": ("commands", "Search the transcripts."),
    },
    operations={"memory": "operations"},
)
