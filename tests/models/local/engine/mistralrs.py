"""Stands in for the engine in a real worker, so that no weights are needed. The last message says what to do."""

import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace as Record

ChatCompletionRequest = Record
Which = Record(Plain=Record)
ModelDType = Record(F16="f16", F32="f32")


class Runner:
    def __init__(self, which, **options):
        print("Engines print while they load.")
        self.folder = Path(which.model_id)

    def send_chat_completion_request(self, request):
        text, finish = request.messages[-1]["content"].splitlines()[-1], "stop"
        if "uncompilable" in (request.grammar or ""):
            raise ValueError("Invalid grammar. Unimplemented keys")
        match text:
            case "pid":
                text = str(os.getpid())
            case "environment":
                text = json.dumps(dict(os.environ))
            case "overflow":
                raise ValueError("Prompt sequence length is greater than 8192, perhaps consider using ...")
            case "no tool":
                text = "<tool_call>[]</tool_call>" if "tool_call" in request.grammar else "Paris."
            case "crash":
                sys.exit("the engine panicked")
            case "hang":
                (self.folder / f"hanging-{os.getpid()}").touch()
                time.sleep(600)
            case _ if len(text) > request.max_tokens:
                text, finish = text[: request.max_tokens], "length"
        for start in range(0, len(text), 4):
            yield _chunk(text[start : start + 4], None)
        yield _chunk("", finish)


def _chunk(text, finish):
    choice = Record(delta=Record(content=text), finish_reason=finish)
    return Record(choices=[choice], usage=Record(prompt_tokens=11, completion_tokens=5))
