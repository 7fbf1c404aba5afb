"""An entry under `models`, and the model to use when there is none."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from swarm.config.base import Folded, Mistake, Natural, Positive, Seconds, Section
from swarm.config.document import variable

FIRST_LOOK_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_DEFAULT_MODELS = {"openai": "gpt-5-mini", "local": FIRST_LOOK_MODEL}
_DEFAULT_URLS = {"openai": "https://api.openai.com/v1", "local": ""}


class Price(Section):
    input: float = Field(ge=0, allow_inf_nan=False)
    """For a million input tokens."""
    output: float = Field(ge=0, allow_inf_nan=False)
    """For a million output tokens."""
    cached: float | None = Field(None, ge=0, allow_inf_nan=False)
    """For a million input tokens read from the cache. By default as `input`."""


class Model(Section):
    provider: Annotated[Literal["openai", "local"], Folded] = "openai"
    """`openai` is any compatible server. `local` runs a hub model on this machine."""
    model: str = ""
    """The provider's name for the model."""
    base_url: str = ""
    """The server's address. By default the provider's own."""
    api_key: SecretStr | None = None
    context_window: Positive | None = None
    """Tokens that the model can read and write in one call. By default 128,000, or 8,192 for `local`."""
    max_output_tokens: Positive | None = None
    """The output limit of one call. By default a quarter of the window, and at most 8,192."""
    price: Price | None = None
    """Needed for costs and cost caps."""
    retries: Natural = 4
    """Further attempts after a transient failure."""
    timeout: Seconds = 300
    """The longest silence from the server."""

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if url and not url.lower().startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url.rstrip("/")

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, data: Any) -> Any:
        data = {} if data is None else data
        if isinstance(data, dict) and (provider := str(data.get("provider") or "openai").lower()) in _DEFAULT_URLS:
            defaults = {"model": _DEFAULT_MODELS[provider], "base_url": _DEFAULT_URLS[provider]}
            return data | {key: value for key, value in defaults.items() if not data.get(key)}
        return data

    @model_validator(mode="after")
    def _output_fits(self) -> Self:
        if self.output_limit >= self.window:
            raise Mistake(("max_output_tokens",), "must be less than context_window")
        return self

    @property
    def window(self) -> int:
        return self.context_window or (8192 if self.provider == "local" else 128_000)

    @property
    def output_limit(self) -> int:
        return self.max_output_tokens or min(8192, self.window // 4)


class Compression(Section):
    """When and how a long conversation is shortened."""


def model_from_environment() -> tuple[Model, str] | None:
    """The model that the environment offers, and why it was chosen."""
    if key := variable("OPENAI_API_KEY"):
        fields = {"api_key": key, "base_url": variable("OPENAI_BASE_URL"), "model": variable("OPENAI_MODEL")}
        return Model.model_validate(fields), "OPENAI_API_KEY is set"
    return None
