"""JSON Schemas for output. Nothing is ever fetched, and jsonschema is imported only when there is one.

Run as a program, this file validates one text against one schema, within a time limit.
"""

import json
import re
import signal
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

Schema = dict[str, Any]

MAX_SCHEMA_BYTES = 64 * 1024
MAX_SCHEMA_VALUES = 2000  # checking a schema takes up to quadratic time in these
MAX_SCHEMA_DEPTH = 190  # a stored task is read to a depth of 200
MAX_DATA_DEPTH = 150  # a result is read to that depth too
_MOST_ERRORS = 5
_FENCE = re.compile(r"```\w*[ \t]*\r?\n(.*)```", re.DOTALL)


def flaw_in(schema: Schema) -> str | None:
    """Why this cannot serve as a schema, as the rest of a sentence."""
    from jsonschema import FormatChecker, SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        if (size := len(json.dumps(schema, allow_nan=False))) > MAX_SCHEMA_BYTES:
            return f"has {size:,} bytes; the limit is {MAX_SCHEMA_BYTES:,}"
        if (count := len(values := list(_values(schema)))) > MAX_SCHEMA_VALUES:
            return f"has {count:,} values; the limit is {MAX_SCHEMA_VALUES:,}"
        if depth_of(schema) > MAX_SCHEMA_DEPTH:
            raise RecursionError
        formats = FormatChecker(())
        formats.checks("regex", re.error)(_may_compile)
        _dialect(schema).check_schema(schema, format_checker=formats)
        root = DRAFT202012.create_resource(schema)
        resolver = Registry().with_resource(base := root.id() or "", root).crawl().resolver(base)
        for reference in _references(values):
            if not reference.startswith("#"):
                return f"refers to {reference[:200]!r}, and nothing is fetched. Put that part under $defs"
            resolver.lookup(reference)
    except SchemaError as error:
        return f"is not a valid JSON Schema: at {error.json_path}, {error.message[:300]}"
    except Unresolvable:
        return f"refers to {reference[:200]!r}, which is not in it"
    except RecursionError:
        return f"is nested too deeply: the limit is {MAX_SCHEMA_DEPTH} levels, and less for schemas within schemas"
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        return f"is not a valid JSON Schema: {error}"
    return None


def unfenced(text: str) -> str:
    """Models wrap JSON in a Markdown fence, however they are asked."""
    fenced = _FENCE.fullmatch(text := text.strip())
    return fenced[1].strip() if fenced else text


def as_data(text: str) -> Any:
    """The value of a JSON text, or `None` if it could not be sent on as a part of a result."""
    try:
        value = orjson.loads(text)
        is_shallow = text.count("[") + text.count("{") <= MAX_DATA_DEPTH or depth_of(value) <= MAX_DATA_DEPTH
    except (ValueError, RecursionError):
        return None
    return value if is_shallow else None


def may_be_slow(schema: Schema) -> bool:
    """A pattern or a reference can take exponential time, and so must not be tried in the daemon's process."""
    return bool(re.search(r'"(pattern(Properties)?|\$\w*[rR]ef|uniqueItems|unevaluated\w+)"', json.dumps(schema)))


def mismatch(schema: Schema, text: str) -> str:
    """How a text fails a schema. Empty if it fits."""
    from jsonschema.exceptions import UnknownType
    from referencing import Registry

    try:
        value = json.loads(text, parse_constant=_no_constant)
        errors = islice(_dialect(schema)(schema, registry=Registry()).iter_errors(value), _MOST_ERRORS)
        return "; ".join(f"at {error.json_path[:200]}, {error.message[-300:]}" for error in errors)
    except ValueError as error:
        return f"it is not JSON ({error})"
    except RecursionError:
        return "it or the schema is nested too deeply"
    except re.error as error:
        return f"a pattern in the schema is not valid ({error})"
    except OverflowError:
        return "a number in it is too large"
    except (TypeError, AttributeError, UnknownType):
        return "a $ref in the schema leads to something that is no schema"


def _dialect(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, Draft202012Validator)


def _may_compile(pattern: object) -> bool:
    """Wide ranges of characters are slow to compile, so a pattern that may have them is left to `mismatch`."""
    if isinstance(pattern, str) and pattern.isascii() and not re.search(r"\\[uUN]", pattern):
        re.compile(pattern)
    return True


def _values(part: object) -> Iterator[object]:
    yield part
    if isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _values(each)


def depth_of(part: object) -> int:
    """The levels of objects and lists in a JSON value."""
    if not isinstance(part, dict | list):
        return 0
    return 1 + max(map(depth_of, part.values() if isinstance(part, dict) else part), default=0)


def _references(values: list[object]) -> list[str]:
    found = (part.get(key) for part in values if isinstance(part, dict) for key in ("$ref", "$dynamicRef"))
    return [each for each in found if isinstance(each, str)]


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON number")


if __name__ == "__main__":
    _dialect({})  # the import is not timed
    signal.setitimer(signal.ITIMER_VIRTUAL, float(sys.argv[1]))
    print(json.dumps(mismatch(*json.load(sys.stdin))))
