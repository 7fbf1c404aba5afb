"""A conversation on a terminal: answers stream to standard output, and all else goes to standard error."""

import sys

from swarm.cli.common import note, sent_text
from swarm.cli.progress import describe
from swarm.core.silence import is_silent, may_become_silent
from swarm.core.text import Json, excerpt, harmless


class Screen:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._out = sys.stdout  # a worker in this process will divert `sys.stdout` to the log
        self._reply = ""  # as far as it has come
        self._written = 0  # of that
        self._last = ""  # the latest reply that was shown whole
        self._mid_line = False

    def recall(self, runs: list[Json]) -> None:
        for run in runs:
            note(f"> {excerpt(run['prompt'], 500)}\n{excerpt(run['output'] or '', 2000) or '(' + run['status'] + ')'}")

    def say(self, text: str) -> None:
        self._end_line()
        self._write(f"{text}\n")

    def note(self, text: str) -> None:
        self._end_line()
        note(text)

    def show(self, event: Json) -> None:
        match event["type"]:
            case "delta" if not event["depth"]:
                self._stream(event["text"])
            case "result":
                self._finish(event["result"])
            case "reply":
                if not event["depth"]:
                    self._close_reply()
                for call in () if self._quiet else event["calls"]:
                    self.note(f"{'    ' * event['depth']}  → {call['name']} {excerpt(call['arguments'], 200)}")
            case "accepted" | "outage" | "capped" if line := describe(event):
                self.note(line)
            case "tool_result" | "compressed" if not self._quiet and (line := describe(event)):
                self.note(line)

    def _stream(self, text: str) -> None:
        self._reply += text
        if self._written or not may_become_silent(self._reply):
            fresh, self._written = self._reply[self._written :], len(self._reply)
            self._write(fresh)
            self._mid_line = not self._reply.endswith("\n")

    def _close_reply(self) -> None:
        self._end_line()
        self._last, self._reply, self._written = self._reply[: self._written], "", 0

    def _finish(self, result: Json) -> None:
        if self._reply:
            self._close_reply()
        # What streamed is not the answer if it was held back or cut, or if an attempt broke off.
        output, streamed, self._last = (result["output"] or "").strip(), self._last.strip(), ""
        if output and not is_silent(output) and output != streamed:
            self.say(output)
        if result.get("files"):
            self.note(sent_text(result))
        if result["status"] == "cancelled":
            self.note("Stopped.")
        elif result["status"] != "completed":
            self.note(f"The run ended as {result['status']}: {str(result['reason']).rstrip('.')}. /continue goes on.")

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")
        self._mid_line = False

    def _write(self, text: str) -> None:
        print(harmless(text) if self._out.isatty() else text, end="", file=self._out, flush=True)
