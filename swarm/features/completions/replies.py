"""A run's events as one reply, which ends when the run does or when it needs a person."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from swarm.core.task import FINAL
from swarm.core.text import Json
from swarm.features.http.access import Rejected
from swarm.features.http.exchange import Exchange
from swarm.features.http.telling import failure_text, progress_in, request_text


@dataclass(frozen=True, slots=True)
class Finish:
    reason: str
    usage: Json | None = None
    warnings: Sequence[Json] = ()


Piece = Json | Finish | None
"""A delta, the end, or a keep-alive."""


class RunFailed(Rejected):
    """Asking again would give the same run, and the same end."""


class _Content:
    """What was streamed cannot be taken back. So an answer that differs from it follows it."""

    def __init__(self) -> None:
        self.sent: list[str] = []
        self._start = 0  # of the model's latest reply
        self._is_open = False

    def add(self, text: str) -> Json:
        if not self._is_open:
            self._start, self._is_open, text = len(self.sent), True, ("\n\n" if self.sent else "") + text
        self.sent.append(text)
        return {"content": text}

    def close(self) -> None:
        self._is_open = False

    def finish(self, answer: str) -> Json:
        latest, whole = "".join(self.sent[self._start :]).lstrip(), answer.lstrip()
        if latest and whole.startswith(latest):
            self._is_open = True
            return self.add(whole[len(latest) :])
        self.close()
        is_sent = "".join("".join(self.sent).split()).endswith("".join(answer.split()))
        return {"content": ""} if is_sent else self.add(answer)


async def reply_to(exchange: Exchange, begun: Json, *, is_live: bool, is_parsed: bool) -> AsyncGenerator[Piece, None]:
    """Unless `is_live`, the text comes whole at the end. If it `is_parsed`, a request comes as a refusal."""
    content, run, state = _Content(), begun["run"], {}
    async with aclosing(exchange.perform("web.watch", {"id": run, "after": begun["position"]})) as events:
        async for event in events:
            if event is None:
                yield None
            elif event["type"] == "state":
                if (state := event["state"])["requests"]:
                    break
            elif event["type"] == "delta":
                if is_live and event["id"] == run:
                    yield content.add(event["text"])
            else:
                if event["id"] == run and event["type"] in ("reply", "failed_request"):
                    content.close()
                if exchange.may("read") and (line := progress_in(event)):
                    yield {"reasoning_content": f"{line}\n"}
    if state["status"] in ("failed", "cancelled"):
        raise RunFailed(502, state["cause"] or state["status"], failure_text(state))
    request = next(iter(state["requests"]), None)
    last = content.finish(_asking(exchange, request) if request else _answer(state, exchange.address))
    yield {"refusal": last["content"]} if request and is_parsed else last
    fields = {
        "id": run,
        "completion": begun["id"],
        "reply": "".join(content.sent),
        "request": request and request["id"],
    }
    await exchange.ask("completions.end", fields)
    usage = state["tree_usage"] if state["status"] in FINAL else None  # once for each run
    yield Finish("length" if state["status"] == "exhausted" else "stop", usage, state["warnings"])


def _answer(result: Json, address: str) -> str:
    files = [f"[File {each['name']}: {address}{each['url']}]" for each in result["files"] if result["data"] is None]
    return "\n\n".join([result["output"] or "", *files])


def _asking(exchange: Exchange, request: Json) -> str:
    text = request_text(request, is_shown=exchange.may("read") or exchange.may("approve"))
    if request["kind"] == "question":
        return text
    if exchange.may("approve"):
        return f"{text}\n\nWrite `yes` to approve, or `no` or your reason to deny."
    how = "Write `no` to decline, or `ok` to get the answer once somebody has approved."
    return f"{text}\n\nThis connection may not approve that. {how}"
