"""An entry under `models`, and the model to use when there is none."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from swarm.config import providers
from swarm.config.base import (
    Folded,
    InvalidValue,
    Listed,
    Natural,
    Positive,
    Seconds,
    Section,
    beside_file,
    is_address,
    parse_seconds,
)
from swarm.config.document import variable
from swarm.core.errors import ConfigError

_OWN_FIELDS = ("model", "messages", "system", "tools", "tool_choice", "stream", "max_tokens", "max_completion_tokens")
_OWN_FIELDS_OF_RESPONSES = ("input", "instructions", "max_output_tokens", "previous_response_id", "conversation")
_ONLY_IN_CHAT = {"n", "seed", "stop", "logit_bias", "logprobs", "frequency_penalty", "presence_penalty", "prediction"}
_OPENAI_HOST = re.compile(r".+\.(openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn))")
_CHAT_PATH = re.compile(r".*/(chat/completions|deployments/[^/]+|models)")  # the last two are Azure's older addresses
_CREDENTIAL_FIELD = re.compile(rb'"((?:\w*_)?(?:api_?key|token|secret|password|authorization))":', re.IGNORECASE)
_SPECIAL_TOKENS = (b"bos_token", b"eos_token", b"pad_token")


def http_url(url: str) -> str:
    if url and not url.lower().startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    if url and not is_address(url):
        raise ValueError("needs a host, and any port must be usable, as in http://127.0.0.1:11434/v1")
    return url.rstrip("/")


def one_line_key(key: SecretStr | None) -> SecretStr | None:
    text = key.get_secret_value().strip() if key else ""
    if not (text.isascii() and text.isprintable()):
        raise ValueError("holds a line break or a character that no key has. Copy it again")
    return SecretStr(text) if text else None


class Price(Section):
    input: float = Field(ge=0, allow_inf_nan=False)
    """The price of a million input tokens."""
    output: float = Field(ge=0, allow_inf_nan=False)
    """The price of a million output tokens."""
    cached: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The price of a million input tokens read from the cache. By default as `input`."""
    cache_write: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The price of a million tokens written to the cache. By default `input`; for `anthropic`, 1.25 or 2 times it."""


class Rate(Section):
    requests: Positive | None = None
    """Requests in a minute."""
    tokens: Positive | None = None
    """Input and output tokens in a minute."""


class Model(Section):
    provider: Annotated[str, Folded] = Field("openai", examples=list(providers.OWN))
    """`openai` (any compatible server), `anthropic`, `local` (a hub model, run here), or one that a package adds."""
    api: Annotated[Literal["chat", "responses"] | None, Folded] = None
    """For `openai`, Chat Completions or Responses. By default `responses` at OpenAI and Azure, else `chat`."""
    model: str = ""
    """The provider's name for the model. For `local`, a name on the hub, or a folder such as `./model`."""
    base_url: Annotated[str, AfterValidator(http_url)] = ""
    """The server's address. By default the provider's own."""
    api_key: Annotated[SecretStr | None, AfterValidator(one_line_key)] = None
    """The key, if the server wants one. Write `${NAME}` to read it from the environment."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Further HTTP headers. Their values count as secrets."""
    body: dict[str, Any] = Field(default_factory=dict)
    """Further fields of each request, such as `temperature`; `null` leaves one out. They are journaled."""
    context_window: Positive | None = None
    """Tokens in one call. By default as a local server says, else 128,000 (`anthropic` 200,000, `local` 8,192)."""
    max_output_tokens: Positive | None = None
    """The output limit of one call. By default a quarter of the window, and at most 8,192."""
    output_field: Annotated[Literal["max_tokens", "max_completion_tokens"] | None, Folded] = None
    """For `api: chat`, the field that carries the output limit. The second is the default at OpenAI and Azure only."""
    images: bool | None = None
    """Whether it is shown images. By default only at OpenAI, Azure and Anthropic. If not, it gets only their names."""
    describer: str | None = None
    """For a model without `images`, a name under `models` that describes each image to it."""
    structured_output: bool | None = None
    """Send an answer's schema to the server. By default yes, but with tools only at OpenAI, Azure and Anthropic."""
    strict_roles: bool = False
    """For `api: chat`, put an assistant message between a tool result and user text, as some chat templates demand."""
    short_ids: bool = False
    """For `api: chat`, send each call's id as nine letters and digits, as Mistral's models demand."""
    cache: Annotated[Literal["5m", "1h", "none"], Folded] = "5m"
    """For `anthropic`, how long the provider keeps a prefix. `none` sends no cache markers."""
    price: Price | None = None
    """Needed for costs and cost caps."""
    retries: Natural = 4
    """Further attempts after a transient failure or a rate limit, before the fallback is tried or the run parks."""
    backoff_seconds: Seconds = 60
    """The longest pause between attempts, unless the server asks for more."""
    outage_seconds: Annotated[float | None, BeforeValidator(parse_seconds)] = Field(None, ge=0, allow_inf_nan=False)
    """How long a run waits out an outage. By default 1h; 1m in a `swarm run` with no daemon; 0 if `retries` is 0."""
    fallback: Annotated[list[str], Listed] = Field(default_factory=list)
    """Models to use, in this order, while this one fails."""
    concurrent: Positive | None = None
    """Requests in flight at once, from one process. By default one for each working run."""
    rate: Rate = Field(default_factory=Rate)
    """The provider's limits, shared by a fleet's workers. Without them, 429s and response headers set the pace."""
    timeout: Seconds = 300
    """The longest wait for the first byte of a reply."""
    stall_timeout: Seconds | None = None
    """The longest time in which a reply that has begun makes no progress. By default as `timeout`."""

    _variables: str | None = PrivateAttr(None)  # the prefix of the environment variables that it was made from

    @field_validator("provider")
    @classmethod
    def _is_known(cls, provider: str) -> str:
        providers.find(provider)
        return provider

    @field_validator("model")
    @classmethod
    def _find_folder(cls, model: str, info: ValidationInfo) -> str:
        is_folder = info.data.get("provider") == "local" and model.startswith((".", "~"))
        return str(beside_file(Path(model), info)) if is_folder else model

    @field_validator("headers")
    @classmethod
    def _are_headers(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or not value.get_secret_value().strip().isprintable():
                raise InvalidValue((name,), "a header has a name of letters, digits and '-', and a value on one line")
        return {name: SecretStr(value.get_secret_value().strip()) for name, value in headers.items()}

    @field_validator("body")
    @classmethod
    def _is_public_json(cls, body: dict[str, Any]) -> dict[str, Any]:
        for name in _OWN_FIELDS:
            if name in body:
                hint = " Use `max_output_tokens`." if name.startswith("max_") else ""
                raise InvalidValue((name,), f"swarm sets this field itself.{hint}")
        try:
            encoded = orjson.dumps(body, option=orjson.OPT_NON_STR_KEYS)
        except TypeError as error:
            raise ValueError(f"cannot be sent as JSON: {error}") from None
        if found := [name for name in _CREDENTIAL_FIELD.findall(encoded) if name not in _SPECIAL_TOKENS]:
            raise ValueError(f"is journaled, so it must not hold `{found[0].decode()}`. Use `api_key` or `headers`")
        return dict(orjson.loads(encoded))  # as it will come back from the journal

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, data: Any) -> Any:
        data = {} if data is None else data
        if isinstance(data, dict) and (kind := providers.OWN.get(str(data.get("provider") or "openai").lower())):
            defaults = {"model": kind.model, "base_url": kind.base_url}
            return data | {key: value for key, value in defaults.items() if not data.get(key)}
        return data

    @model_validator(mode="after")
    def _output_fits(self) -> Self:
        if self.output_limit >= self.window:
            raise InvalidValue(("max_output_tokens",), "must be less than context_window")
        return self

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if "@" in urlsplit(self.base_url).netloc and (self.api_key or "authorization" in map(str.lower, self.headers)):
            raise InvalidValue(("base_url",), "holds a user name, which cannot be sent together with a key. Remove one")
        return self

    @model_validator(mode="after")
    def _fits_its_api(self) -> Self:
        if self.api and self.provider != "openai":
            raise InvalidValue(("api",), f"is for `provider: openai`, and this model's is {self.provider}. Remove it")
        if self.images and self.provider == "local":
            raise InvalidValue(("images",), "`provider: local` takes only text. Name a `describer` instead")
        for name in _OWN_FIELDS_OF_RESPONSES if self.uses_responses else ():
            if name in self.body:
                raise InvalidValue(("body", name), "swarm sets this field itself, or does without it.")
        return self

    @property
    def is_at_openai(self) -> bool:
        """Whether its server is one of OpenAI's or Azure's own."""
        return _OPENAI_HOST.fullmatch(urlsplit(self.base_url).hostname or "") is not None

    @property
    def is_at_vendor(self) -> bool:
        return self.is_at_openai or urlsplit(self.base_url).hostname == "api.anthropic.com"

    @property
    def sees_images(self) -> bool:
        return self.is_at_vendor if self.images is None else self.images

    def takes_schema(self, *, beside_tools: bool) -> bool:
        """Other servers may hold every reply to the schema, which leaves the model no way to call a tool."""
        return (self.is_at_vendor or not beside_tools) if self.structured_output is None else self.structured_output

    @property
    def uses_responses(self) -> bool:
        """Settings that only Chat Completions can honour choose that, even at OpenAI."""
        if self.api or self.provider != "openai":
            return self.api == "responses"
        path = urlsplit(self.base_url).path.rstrip("/")
        if path.endswith("/responses"):
            return True
        return self.is_at_openai and not (_CHAT_PATH.fullmatch(path) or _ONLY_IN_CHAT & self.body.keys())

    def setting(self, name: str, key: str) -> str:
        """Where the user sets one of this model's keys, if the model's name is `name`."""
        if self._variables and key in ("model", "api_key", "base_url"):
            return f"{self._variables}_{key.upper()}"
        return f"models.{name}.{key}"

    @property
    def window(self) -> int:
        return self.context_window or (providers.OWN.get(self.provider) or providers.OWN["openai"]).window

    @property
    def output_limit(self) -> int:
        return self.max_output_tokens or min(8192, self.window // 4)

    @property
    def stall_limit(self) -> float:
        return self.stall_timeout or self.timeout

    @property
    def cache_write_price(self) -> float:
        if self.price is None:
            return 0.0
        if self.price.cache_write is not None:
            return self.price.cache_write
        return self.price.input * ({"5m": 1.25, "1h": 2, "none": 1}[self.cache] if self.provider == "anthropic" else 1)


class Compression(Section):
    threshold: float = Field(0.5, gt=0, le=1)
    """The share of the model's window at which the conversation is compressed."""
    model: str | None = None
    """A name under `models` that writes the summaries. By default the run's own."""
    summary_tokens: Positive = 2000
    """The longest summary. A small window lowers it."""
    passes: Positive = 4
    """Compressions in a row after which a request that is still too long fails the run."""


def model_from_environment() -> tuple[Model, str] | None:
    """The model that the environment offers, and why it was chosen."""
    for prefix in ("OPENAI", "ANTHROPIC"):
        if key := variable(f"{prefix}_API_KEY"):
            fields = {"api_key": key, "base_url": variable(f"{prefix}_BASE_URL"), "model": variable(f"{prefix}_MODEL")}
            try:
                model = Model.model_validate(fields | {"provider": prefix})
            except ValidationError as error:  # its own text would quote the key
                problem = error.errors()[0]
                name = f"{prefix}_{problem['loc'][0] if problem['loc'] else 'base_url'}".upper()
                raise ConfigError(f"{name}: {problem['msg'].removeprefix('Value error, ')}") from None
            model._variables = prefix
            return model, f"{prefix}_API_KEY is set"
    return None
