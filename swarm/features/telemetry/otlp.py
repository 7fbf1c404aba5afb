"""OTLP over HTTP, in protobuf. The SDK is not used: it makes up ids, and holds unsent spans in memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import aiohttp
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from yarl import URL

from swarm.config.observe import Telemetry
from swarm.core.errors import Refused, Unavailable
from swarm.core.http import proxy_for
from swarm.features.telemetry.conventions import OtelSpan

_PATH = "/v1/traces"
_REQUEST_BYTES = 1 << 20
_DEEPEST = 16  # each level is three of protobuf's, whose readers give up at 100
_NEVER_ACCEPTED = (400, 413, 422)


class Collector:
    def __init__(self, settings: Telemetry, session: aiohttp.ClientSession) -> None:
        assert settings.endpoint is not None
        base = URL(settings.endpoint.get_secret_value())
        self._url = base.with_path(base.path.rstrip("/").removesuffix(_PATH) + _PATH).with_query(base.query)
        self._headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._headers["Content-Type"] = "application/x-protobuf"
        self._timeout = settings.timeout
        self._session = session

    async def send(self, body: bytes) -> None:
        """Raises `Refused` if these spans are at fault, and `Unavailable` if they may be taken later."""
        who = f"The collector at {self._url.origin()}"
        try:
            async with self._session.post(
                self._url,
                data=body,
                headers=self._headers,
                proxy=proxy_for(self._url),
                timeout=aiohttp.ClientTimeout(self._timeout),
                allow_redirects=False,
            ) as response:
                status = response.status
        except TimeoutError:
            raise Unavailable(f"{who} did not answer: telemetry.timeout is {self._timeout:g} s.") from None
        except aiohttp.ClientResponseError:
            raise Unavailable(f"{who} does not speak HTTP. Name its OTLP/HTTP port, usually 4318.") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(f"{who} cannot be reached: {error}.") from None
        if status in _NEVER_ACCEPTED:
            raise Refused(f"{who} refused some spans with status {status}.")
        if not 200 <= status < 300:
            raise Unavailable(f"{who} answered with status {status}. Check telemetry.endpoint and telemetry.headers.")


def bodies(spans: Iterable[OtelSpan], service: str) -> Iterator[bytes]:
    """Requests of about a megabyte at most."""
    batch, size = [], 0
    for span in map(_span, spans):
        batch.append(span)
        if (size := size + span.ByteSize()) >= _REQUEST_BYTES:
            yield _request(batch, service)
            batch, size = [], 0
    if batch:
        yield _request(batch, service)


def _request(spans: list[Span], service: str) -> bytes:
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    resource.resource.attributes.extend(_pairs({"service.name": service}))
    resource.scope_spans.add(spans=spans).scope.name = "swarm"
    body: bytes = request.SerializeToString()
    return body


def _span(span: OtelSpan) -> Span:
    is_remote = span.attributes.get("gen_ai.operation.name") == "chat"
    return Span(
        trace_id=bytes.fromhex(span.trace),
        span_id=bytes.fromhex(span.id),
        parent_span_id=bytes.fromhex(span.parent),
        name=span.name,
        kind=Span.SPAN_KIND_CLIENT if is_remote else Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=int(span.start * 1e9),
        end_time_unix_nano=int(span.end * 1e9),
        attributes=_pairs({name: value for name, value in span.attributes.items() if value is not None}),
        status=Status(code=Status.STATUS_CODE_ERROR) if span.attributes.get("error.type") else None,
    )


def _pairs(values: Mapping[str, Any], depth: int = 0) -> list[KeyValue]:
    return [KeyValue(key=name, value=_value(value, depth)) for name, value in values.items()]


def _value(value: Any, depth: int) -> AnyValue:
    match value:
        case None:
            return AnyValue()
        case str():
            return AnyValue(string_value=value)
        case bool():
            return AnyValue(bool_value=value)
        case int() if abs(value) < 2**63:
            return AnyValue(int_value=value)
        case int() | float():
            return AnyValue(double_value=value)
        case list() if depth < _DEEPEST:
            return AnyValue(array_value=ArrayValue(values=[_value(each, depth + 1) for each in value]))
        case dict() if depth < _DEEPEST:
            return AnyValue(kvlist_value=KeyValueList(values=_pairs(value, depth + 1)))
        case _:
            return AnyValue(string_value="[nested too deep]")
