"""The keys for telemetry."""

from pydantic import Field, SecretStr, field_validator

from swarm.config.base import Positive, Seconds, Section, is_address


class Telemetry(Section):
    """OpenTelemetry traces, sent over OTLP/HTTP. They need the `otel` extra."""

    endpoint: SecretStr | None = None
    """The collector, such as `http://127.0.0.1:4318`; `/v1/traces` is added. Without one, nothing is sent."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """HTTP headers for the collector. Their values count as secrets."""
    service: str = Field("swarm", min_length=1)
    """The `service.name` of the spans."""
    content: bool = False
    """Also send prompts, replies, tools' arguments and results, and the reasons for failures."""
    content_chars: Positive = 16_000
    """The longest text in a span."""
    timeout: Seconds = 10
    """For one request to the collector."""

    @field_validator("endpoint")
    @classmethod
    def _is_http(cls, endpoint: SecretStr) -> SecretStr | None:
        if not (text := endpoint.get_secret_value().strip()):
            return None
        if not is_address(text):
            raise ValueError("must be the address of a collector's OTLP/HTTP port, such as http://127.0.0.1:4318")
        return SecretStr(text)

    @field_validator("headers")
    @classmethod
    def _fit_on_a_line(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        trimmed = {name: value.get_secret_value().strip() for name, value in headers.items()}
        for name, value in trimmed.items():
            if not (name + value).isprintable():
                raise ValueError(f"{name!r} holds a line break or a control character")
        return {name: SecretStr(value) for name, value in trimmed.items()}


class TopLevel(Section):
    """Top-level keys for telemetry."""

    telemetry: Telemetry = Field(default_factory=Telemetry)
    """OpenTelemetry traces. They need the `otel` extra."""
