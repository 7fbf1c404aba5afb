"""Reading a trigger's message: whether it is wanted, and the run that it asks for."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from swarm.bus.base import Delivery
from swarm.config.triggers import Trigger
from swarm.core.conditions import satisfies, wrong_kind
from swarm.core.errors import Refused
from swarm.core.subjects import is_part
from swarm.core.task import make_task, new_id
from swarm.core.template import Missing, NameFiller, references_to, render
from swarm.core.text import Masker, encoding_of, excerpt, valid
from swarm.features.bus.firings import Firing

_REFERENCES = references_to(r"\w+")


class TriggerMessage(NameFiller):
    def __init__(self, agent: str, name: str, trigger: Trigger, delivery: Delivery) -> None:
        payload = delivery.payload.decode(encoding_of(delivery.payload), "replace")
        super().__init__(_REFERENCES, {"subject": valid(delivery.subject), "payload": payload})
        self._agent, self._name, self._trigger, self._delivery = agent, name, trigger, delivery

    @property
    def is_passed_over(self) -> bool:
        """Whether `when` rules it out. One that `when` cannot judge is not: it is broken."""
        if not (self._trigger.when and self.has_fields("payload")):
            return False
        with suppress(Missing):
            return any(
                not satisfies(value, wanted) and not wrong_kind(value, wanted) for _, value, wanted in self._compared()
            )
        return True

    def firing(self, mask: Masker) -> tuple[Firing, Refused | None]:
        """The run to be, and why it cannot be made, if so.

        Without its id it could run twice, and without its user it would reach too far. It can do without its session.
        """
        trigger, flaws, names = self._trigger, list(self._unreadable()), {}
        prompt = mask(render(trigger.prompt, self.values, trigger.max_chars, f"triggers.{self._name}.max_chars"))
        for key, template in (("id", trigger.id), ("user", trigger.user), ("session", trigger.session)):
            try:
                names[key] = template and self.text(template)
            except Missing as error:
                flaws += [] if key == "session" else [f"It has no {key}: {error}"]
        id, subject = self._id(names.get("id")), self.values["subject"][:512]
        firing = Firing(id, self._agent, self._name, subject, names.get("session"), names.get("user"), prompt)
        try:
            make_task(firing.fields)
        except Refused as error:
            return firing, error
        return firing, Refused(valid(mask(f"{flaws[0]}."))) if flaws else None

    def _compared(self) -> Iterator[tuple[str, Any, Any]]:
        return ((path, self.field("payload", path), wanted) for path, wanted in self._trigger.when.items())

    def _unreadable(self) -> Iterator[str]:
        if self._trigger.when and not self.has_fields("payload"):
            yield f"`when` needs a JSON object, and it is {excerpt(self.values['payload'])!r}"
            return
        for path, value, wanted in self._compared():
            if kind := wrong_kind(value, wanted):
                yield f"`when` needs {kind} in {path}, and it has {excerpt(json.dumps(value, ensure_ascii=False))}"

    def _id(self, named: str | None) -> str:
        if named:
            return named if is_part(named) else f"{re.sub(r'[^A-Za-z0-9_-]', '_', named[:100])}-{_digest(named)}"
        if self._trigger.stream:
            return f"t{_digest(self._agent, self._name, self._trigger.stream, self._delivery.id)}"
        return f"t{new_id()}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
