"""Readers of the journal: traces, replay, transcripts, metrics and telemetry. None of them is in the loop."""
