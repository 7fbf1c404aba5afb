"""An MCP result as a tool's output: its texts, its data, its images and its files."""

import base64
import mimetypes
from urllib.parse import unquote

import mcp_types as types
import orjson

from swarm.core.files import File
from swarm.tools.registry import Output, as_text


def output_of(result: types.CallToolResult) -> Output:
    texts: list[str] = []
    images: list[File] = []
    files: list[File] = []
    for number, block in enumerate(result.content, 1):
        try:
            match block:
                case (
                    types.TextContent(text=text)
                    | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
                ):
                    texts.append(text)
                case types.ResourceLink():
                    texts.append(f"[{block.name}: {block.uri}]")
                case types.ImageContent():
                    images.append(_file(f"image-{number}", block.data, block.mime_type))
                case types.AudioContent():
                    files.append(_file(f"audio-{number}", block.data, block.mime_type))
                case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                    files.append(_file(unquote(str(blob.uri)).rpartition("/")[2], blob.blob, blob.mime_type))
        except ValueError:
            texts.append(f"[{block.type} left out: its data is not valid base64]")
    if (data := result.structured_content) is not None and not _repeats(data, texts):
        texts.append(as_text(data))
    return Output("\n".join(texts) if result.content or texts else as_text(None), images=images, files=files)


def _file(name: str, data: str, media_type: str | None) -> File:
    suffix = "" if "." in name else mimetypes.guess_extension(media_type or "") or ""
    return File(name + suffix, base64.b64decode(data), media_type)


def _repeats(data: object, texts: list[str]) -> bool:
    """Servers are asked to repeat their data as text. The SDKs put what is no object under `result`, an item a text."""
    values = [_parsed(text) for text in texts]
    forms = [*texts, *values, texts, values] if texts else []
    return any(data in (form, {"result": form}) for form in forms)


def _parsed(text: str) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
