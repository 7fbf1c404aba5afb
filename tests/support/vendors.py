"""The models that OpenAI and Anthropic serve today, by their installed SDKs, and what their hosts refuse."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path


def _source(package, path):
    """Importing an SDK takes seconds, and OpenAI's dates are only in a docstring."""
    return (Path(find_spec(package).origin).parent / path).read_text()


@cache
def openai_models():
    """Those that the SDK lists, and those of them that it gives a shutdown date or calls unsupported."""
    listing, _, notes = _source("openai", "types/shared/chat_model.py").partition("Deprecated values:")
    return set(re.findall(r'"([\w.-]+)",', listing)), set(re.findall(r'"([\w.-]+)"[,:]', notes))


@cache
def anthropic_models():
    files = ("types/model.py", "_data/deprecated_models.py")
    return tuple(set(re.findall(r'"(claude-[\w.-]+)"', _source("anthropic", file))) for file in files)


def is_current(model):
    known, retiring = anthropic_models() if model.startswith("claude") else openai_models()
    return model in known - retiring


def openai_refusal(api, body):
    """A status and an error, as api.openai.com gives them."""
    model, effort = body["model"], body.get("reasoning_effort")
    if not is_current(model):
        message = f"The model `{model}` does not exist or you do not have access to it."
        return 404, {"type": "invalid_request_error", "code": "model_not_found", "message": message}
    if api == "responses":
        return None
    if "max_tokens" in body:
        message = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        return 400, {"type": "invalid_request_error", "code": "unsupported_parameter", "message": message}
    can_do_without = "astra" not in model
    is_off = (effort == "none" and can_do_without) or (effort is None and model.startswith(("gpt-5.4", "gpt-5.5")))
    if body.get("tools") and not is_off:
        message = (
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses" + (" or set reasoning_effort to 'none'." * can_do_without)
        )
        return 400, {"type": "invalid_request_error", "param": "reasoning_effort", "message": message}
    return None


def anthropic_refusal(api, body):
    if not is_current(body["model"]):
        return 404, {"type": "not_found_error", "message": f"model: {body['model']}"}
    return None
