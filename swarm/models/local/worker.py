"""The child process that holds a model. It is run as a script, and imports nothing of swarm.

Both ways, a message is a line of JSON. It sends any `note`s, then `ready`. It answers each prompt with any `text`s,
then `finish`. An `error` may take the place of `ready` or `finish`.
"""

import ctypes
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Send = Callable[..., None]
_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_PR_SET_PDEATHSIG = 1


def main(model: str, parent: str) -> None:
    _die_with(int(parent))
    pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries print to standard output

    def send(**message: Any) -> None:
        print(json.dumps(message), file=pipe, flush=True)

    try:
        runner = _load(model, send)
    except Exception as error:  # the hub's and the engine's errors share no narrower class
        send(error=f"cannot load {model}: {error}", kind="request")
        return
    send(ready=True)
    for line in sys.stdin:
        try:
            _answer(runner, json.loads(line), send)
        except ValueError as error:
            send(error=str(error), kind="input_too_long" if "length is greater than" in str(error) else "request")


def _die_with(parent: int) -> None:
    """Other systems lack this call. There the worker ends when it next uses its pipes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit()


def _load(model: str, send: Send) -> Any:
    import mistralrs

    folder = Path(model) if Path(model).is_absolute() else _fetch(model, send)
    if not _is_whole(folder):
        raise ValueError(f"{folder} does not hold config.json, tokenizer.json and all the .safetensors weights")
    send(note=f"Loading {model}.")
    # Quantised weights would be smaller, but a CPU then reads a prompt about three times more slowly.
    which: Any = mistralrs.Which.Plain(model_id=str(folder), dtype=mistralrs.ModelDType.F16)
    return mistralrs.Runner(which=which, token_source="none", max_seqs=1, prefix_cache_n=2)


def _is_whole(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else ["model.safetensors"]
    return all((folder / name).is_file() for name in {"config.json", "tokenizer.json", *weights})


def _fetch(model: str, send: Send) -> Path:
    """The model's folder in the hub's cache. Once it is whole, the network is not used."""
    import huggingface_hub as hub

    with suppress(OSError):
        if _is_whole(folder := Path(hub.snapshot_download(model, allow_patterns=_FILES, local_files_only=True))):
            return folder
    files = hub.snapshot_download(model, allow_patterns=_FILES, ignore_patterns=["*/*"], dry_run=True)
    if not any(file.filename.endswith(".safetensors") for file in files):
        raise ValueError("it has no .safetensors weights")
    # The weights come last, so that a folder that has them lacks nothing.
    wanted = sorted((file for file in files if file.will_download), key=lambda f: f.filename.endswith(".safetensors"))
    total = sum(file.file_size for file in wanted)
    send(note=f"Downloading {model}, once: {_size(total)} into {hub.constants.HF_HUB_CACHE}. Ctrl-C stops it.")
    progress = _progress(total, send)
    for file in wanted:
        hub.hf_hub_download(model, file.filename, tqdm_class=progress)
    return Path(hub.snapshot_download(model, allow_patterns=_FILES, ignore_patterns=["*/*"]))


def _progress(total: int, send: Send) -> type:
    """A class of progress bars that draw nothing, and together send a note at each twentieth of `total`."""
    from tqdm import tqdm  # type: ignore[import-untyped,unused-ignore]

    done = 0

    class Progress(tqdm):  # type: ignore[misc,unused-ignore]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), file=io.StringIO(), disable=True)
            self.update(options.get("initial", 0))

        def update(self, n: float | None = 1) -> None:
            nonlocal done
            before, done = done, min(total, done + int(n or 0))
            if total and done * 20 // total > before * 20 // total:
                send(note=f"  {done * 100 // total}% ({_size(done)} of {_size(total)})")

    return Progress


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _answer(runner: Any, prompt: dict[str, Any], send: Send) -> None:
    for chunk in _generate(runner, prompt):
        choice = chunk.choices[0]
        if choice.delta.content:
            send(text=choice.delta.content)
        if choice.finish_reason:
            send(finish=choice.finish_reason, input=chunk.usage.prompt_tokens, output=chunk.usage.completion_tokens)
            return
    send(error="the reply broke off", kind="transient")


def _generate(runner: Any, prompt: dict[str, Any]) -> Iterator[Any]:
    import mistralrs

    grammar = prompt["grammar"]
    request = mistralrs.ChatCompletionRequest(
        model="default",
        messages=prompt["messages"],
        max_tokens=prompt["max_tokens"],
        grammar=grammar,
        grammar_type=grammar and "lark",
        temperature=0.0,
        stream=True,
    )
    try:
        yield from runner.send_chat_completion_request(request)
    except ValueError as error:
        if not str(error).startswith("Invalid grammar") or prompt["loose_grammar"] in (None, grammar):
            raise
        yield from _generate(runner, prompt | {"grammar": prompt["loose_grammar"]})


if __name__ == "__main__":
    main(*sys.argv[1:])
