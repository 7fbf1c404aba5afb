"""A Chat Completions server that asks for `lookup` as often as the prompt says, then answers.

The prompt is `steps=N latency=MS`. The answer is `done N`, and only if all N results came back.
A request that offers `read_file` in its place is asked to read `0.txt`, `1.txt` and so on.
With `hold=A,B` the requests that follow A and B calls wait for `POST /release`. `GET /state` tells how many wait.
"""

import asyncio
import re
import resource
import time

import orjson
import uvloop
from aiohttp import web

_PROMPT = re.compile(rb"steps=(\d+) latency=(\d+)(?: hold=([\d,]+))?")
_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "mock"}
_held: set[asyncio.Future] = set()
_last = {"arrived": 0.0, "held_bytes": 0}


async def state(_: web.Request) -> web.Response:
    return web.json_response(_last | {"held": len(_held)})


async def release(request: web.Request) -> web.Response:
    while _held:
        if not (waiter := _held.pop()).done():
            waiter.set_result(None)
    return await state(request)


async def complete(request: web.Request) -> web.Response:
    body = await request.read()
    _last["arrived"] = time.monotonic()
    prompt, taken = _PROMPT.search(body), body.count(b'"tool_call_id"')
    steps, latency = int(prompt[1]), int(prompt[2])
    if prompt[3] and b"%d" % taken in prompt[3].split(b","):
        _held.add(waiter := asyncio.get_running_loop().create_future())
        _last["held_bytes"] += len(body)
        await waiter
        _last["held_bytes"] -= len(body)
    if latency:
        await asyncio.sleep(latency / 1000)
    if taken < steps:
        function = {"name": "lookup", "arguments": f'{{"n": {taken}}}'}
        if b'"lookup"' not in body and b'"read_file"' in body:
            function = {"name": "read_file", "arguments": f'{{"path": "{taken}.txt"}}'}
        call = {"index": 0, "id": f"call_{taken}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    else:
        message, finish = {"role": "assistant", "content": f"done {body.count(b'record #')}"}, "stop"
    usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 10, "total_tokens": len(body) // 4 + 10}
    if not re.search(rb'"stream": ?true', body):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = _HEAD | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return web.Response(body=orjson.dumps(whole), content_type="application/json")
    chunks = (
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    )
    events = [orjson.dumps(_HEAD | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    stream = b"".join(b"data: %s\n\n" % event for event in (*events, b"[DONE]"))
    return web.Response(body=stream, content_type="text/event-stream")


async def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    app = web.Application(client_max_size=1 << 28)
    app.router.add_post("/v1/chat/completions", complete)
    app.router.add_get("/v1/state", state)
    app.router.add_post("/v1/release", release)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=16384).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
