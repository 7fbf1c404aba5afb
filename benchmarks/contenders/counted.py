"""The plug-in `lookup`, which also counts the event loop's instructions from its call `FIRST` to its call `LAST`."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

from protocol import record

from swarm import tool

FIRST, LAST = 10, 90
_counts = Counter()


def _trace(frame, event, _):
    frame.f_trace_opcodes = True
    _counts[frame.f_code] += event == "opcode"
    return _trace


@tool
async def lookup(n: int) -> str:
    """Look up."""
    if n == FIRST:
        sys.settrace(_trace)
    elif n == LAST:
        sys.settrace(None)
        rows = [(code.co_filename, code.co_qualname, count / (LAST - FIRST)) for code, count in _counts.most_common()]
        Path(os.environ["BENCHMARK_COUNTS"]).write_text(json.dumps(rows))
    return await record(n)
