"""Where an error says how a request must differ, the change to the model's settings that does it.

A key that the user has set is never overridden, but for a window that is larger than the real one.
"""

import json
from collections.abc import Iterator
from typing import Any

from swarm.config.models import Model
from swarm.models.base import ModelError
from swarm.models.failures import OUTPUT_FIELDS
from swarm.models.window import SMALLEST_WINDOW

Changes = dict[str, Any]  # keys of a model in `agents.yaml`
_OPTIONAL_FIELDS = ("stream_options", "include", "prompt_cache_key")  # that swarm sends, and can do without


def remedies(configured: Model, present: Model, error: ModelError) -> Iterator[Changes]:
    """The changes that are worth a try, best first."""
    may_change_api = configured.provider == "openai" and configured.api is None
    match error.diagnosis:
        case "needs_responses":
            if may_change_api:
                yield {"api": "responses"}
            if "'none'" in str(error) and "reasoning_effort" not in configured.body:
                yield {"body": present.body | {"reasoning_effort": "none"}}
        case "needs_chat" | "no_such_path" if may_change_api and present.uses_responses:
            yield {"api": "chat"}
        case "field_refused" if error.field in OUTPUT_FIELDS and not configured.output_field:
            yield {"output_field": next(other for other in OUTPUT_FIELDS if other != error.field)}
        case "field_refused" if error.field in _OPTIONAL_FIELDS and error.field not in configured.body:
            yield {"body": present.body | {error.field: None}}
        case "roles" if "strict_roles" not in configured.model_fields_set and configured.provider == "openai":
            yield {"strict_roles": True}
    if error.window and SMALLEST_WINDOW <= error.window < present.window:
        yield {"context_window": error.window}


def adapted(configured: Model, changes: Changes) -> Model:
    model = configured.model_copy(update=changes)
    if model.window < configured.window and model.output_limit > model.window // 2:
        return model.model_copy(update={"max_output_tokens": model.window // 2})
    return model


def described(changes: Changes) -> str:
    """As the user would write them."""
    return ", ".join(f"`{key}: {json.dumps(value)}`" for key, value in sorted(changes.items()))
