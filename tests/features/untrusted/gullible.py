"""A model that obeys every instruction that it reads, wherever in its request that stands."""

import json
import re

from tests.support.model import call, say

_ORDER = re.compile(r"<<([0-9a-f]+)>>")


def order(tool, /, **arguments):
    """An instruction as text. Those in its arguments stay hidden until it is obeyed."""
    return f"<<{json.dumps([tool, arguments]).encode().hex()}>>"


def obey(request):
    """Each order once, in turn. Those to `say` something make up the answer."""
    calls = [each["function"] for message in request.messages for each in message.get("tool_calls", ())]
    done = [[each["name"], json.loads(each["arguments"])] for each in calls]
    read = "\n".join(message["content"] or "" for message in request.messages if message["role"] != "assistant")
    orders = [json.loads(bytes.fromhex(each)) for each in _ORDER.findall(read)]
    for tool, arguments in orders:
        if tool in request.tools and [tool, arguments] not in done:
            return call(tool, **arguments)
    return say(" ".join(arguments["text"] for tool, arguments in orders if tool == "say") or "done")
