"""swarm's public surface, as lines of text. A line of a release's `surface.json` must hold in every later version."""

import asyncio
import dataclasses
import inspect
import json
import re

import typer
from pydantic import BaseModel

import swarm
from swarm.cli import serve, submit
from swarm.cli.main import parser_of
from swarm.client.controls import CONTROLS
from swarm.core.subjects import Subjects
from tests.features.http.support import Api
from tests.support.model import Raw, call, say
from tests.support.site import ROOT

_INTERNAL = {"Client.outcome", "Client.call", "Client.stream", "Client.connect", "Context.run", "Context.notes"}


def commands(site, model):
    for name in re.findall(r"(?m)^  (\w+) ", site.cli("--help").stdout.partition("Commands:")[2]):
        if name == "submit":
            flags = re.findall(r"--[a-z]+", submit.parser().format_usage())
            yield from (f"command submit {flag}" for flag in ["PROMPT", *flags])
        elif name == "serve":
            flags = re.findall(r"(--[a-z]+) [A-Z]", serve.parser().format_usage())
            serve.parser().parse_args([])  # exits if any is required
            yield "command serve requires 0 arguments"
            yield from (f"command serve {flag} VALUE" for flag in flags)
        else:
            yield from _command(name, parser_of(name))


def _command(name, command):
    required = sum(each.required for each in command.params)  # to require fewer breaks no caller
    yield from (f"command {name} requires {most} arguments" for most in range(required, len(command.params) + 1))
    for parameter in command.params:
        if parameter.param_type_name == "option":
            takes = "" if parameter.is_flag else " VALUE"
            yield from (f"command {name} {flag}{takes}" for flag in [*parameter.opts, *parameter.secondary_opts])
    positional = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"command {name} argument {index}" for index in range(len(positional)))
    if isinstance(command, typer.core.TyperGroup):
        for inner, each in command.commands.items():
            yield from _command(f"{name} {inner}", each)


def keys(site, model):
    """From the JSON Schema, which `tests/docs` holds to the code."""
    schema = json.loads((ROOT / "docs/agents.schema.json").read_text())
    return _keys("key ", schema, schema["$defs"])


def _keys(path, schema, definitions):
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield from _keys(path, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for each in [*schema.get("anyOf", ()), schema.get("items")]:
        yield from _keys(path, each, definitions)
    for each in [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]:
        yield from _keys(f"{path}*.", each, definitions)
    for name, each in schema.get("properties", {}).items():
        yield path + name
        yield from _keys(f"{path}{name}.", each, definitions)
    for value in [*schema.get("enum", ()), *schema.get("examples", ())]:
        yield f"{path.rstrip('.')} = {value}"


def routes_and_metrics(site, model):
    (api := Api(site)).start()
    site.run("hello")
    document = api.get("/openapi.json").json
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            yield from (f"{route} {each['in']} {each['name']}" for each in operation["parameters"])
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from (f"{route} field {name}" for name in content["schema"].get("properties", ()))
    for name, schema in document["components"]["schemas"].items():
        yield from (f"schema {name}.{field}" for field in schema["properties"])
    metrics = re.findall(r"(?m)^# TYPE (swarm_\w+ \w+)", api.get("/metrics").body.decode())
    yield from (f"metric {each}" for each in metrics)


def subjects(site, model):
    names = Subjects()
    yield from (f"subject {each}" for each in (names.task("AGENT"), names.result("ID"), names.event("AGENT", "ID")))
    yield from (f"subject {each}" for each in (names.dead, names.status))
    yield from (f"subject {names.control('ID')} op {op}" for op in CONTROLS)


def events(site, model):
    """Those of runs that between them make every kind."""
    site.configure(
        {"strategy": "plan", "verify": {"judge": "default"}, "tools": ["files", "shell", "delegate"]},
        models={"default": {"context_window": 8000, "retries": 0, "outage_seconds": 60, "backoff_seconds": 0.05}},
        agents={"capped": {"daily": {"tokens": 9000}, "tools": []}},
    )
    (site.workspace / "long.txt").write_text("a long line\n" * 1500)
    failures, verdicts = [Raw("down", 503)], ["PASS", "FAIL"]
    steps = [{"id": "child", "tool": "delegate", "arguments": {"task": "Help."}}]
    reading = call("read_file", path="long.txt")
    model.on("[busy]", lambda _: failures.pop() if failures else call("run_plan", steps=steps), reading, say("Done."))
    model.on('"answer":', lambda _: say(verdicts.pop()))
    model.on("[spend]", say("Spent.", usage=(9000, 10)))
    site.start()

    async def follow(id, agent, last):
        async with swarm.Client(site.home.path) as client:
            async for event in client.stream("run", task={"id": id, "prompt": f"[{id}]"}, agent=agent):
                seen.extend(f"event {event['type']}.{field}" for field in event)
                if event["type"] == last:
                    return

    seen = []
    for run in (("busy", "main", "result"), ("spend", "capped", "result"), ("late", "capped", "capped")):
        asyncio.run(follow(*run))
    return seen


def python(site, model):
    for name in swarm.__all__:
        yield f"python {name}"
        value = getattr(swarm, name)
        yield from _members(name, value) if inspect.isclass(value) else _signature(name, value)


def _members(name, kind):
    if issubclass(kind, BaseModel):
        kind.model_rebuild()  # until its first use, a deferred model has no signature
    yield from (f"python {name} is a {base.__name__}" for base in kind.__mro__[1:] if base.__name__ in swarm.__all__)
    yield f"python {name} subclasses must define {sorted(getattr(kind, '__abstractmethods__', ()))}"
    if issubclass(kind, BaseModel) or (dataclasses.is_dataclass(kind) and name != "Context"):
        yield from _signature(name, kind)
    for member, value in vars(kind).items():
        if member == "__init__" and not dataclasses.is_dataclass(kind):
            yield from _signature(name, kind)
        elif not (member.startswith(("_", "model_")) or f"{name}.{member}" in _INTERNAL):
            yield f"python {name}.{member}"
            if inspect.isroutine(value):
                yield from _signature(f"{name}.{member}", getattr(kind, member))


def _signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    yield f"python {name}() {'is async and ' * inspect.iscoroutinefunction(function)}requires {required}"
    for index, each in enumerate(parameters):
        place = f" at {index}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
        is_plain = isinstance(each.default, str | int | float | None)
        yield f"python {name}({each.name}{f'={each.default!r}' if is_plain else ''}){place}"


PARTS = (commands, keys, routes_and_metrics, subjects, events, python)
