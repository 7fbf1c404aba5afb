"""Reading a trigger's message: whether it is wanted, and the run that it asks for."""

import hashlib
import re
from contextlib import suppress

from swarm.bus.base import Delivery
from swarm.config.triggers import Trigger
from swarm.core.conditions import satisfies
from swarm.core.errors import Refused
from swarm.core.subjects import is_part
from swarm.core.task import make_task, new_id
from swarm.core.template import Missing, NameFiller, references_to, render
from swarm.core.text import Masker, encoding_of, valid
from swarm.features.bus.firings import Firing

_REFERENCES = references_to(r"\w+")


class TriggerMessage(NameFiller):
    def __init__(self, agent: str, name: str, trigger: Trigger, delivery: Delivery) -> None:
        payload = delivery.payload.decode(encoding_of(delivery.payload), "replace")
        super().__init__(_REFERENCES, {"subject": valid(delivery.subject), "payload": payload})
        self._agent, self._name, self._trigger, self._delivery = agent, name, trigger, delivery

    @property
    def is_wanted(self) -> bool:
        with suppress(Missing):
            return all(satisfies(self.field("payload", path), wanted) for path, wanted in self._trigger.when.items())
        return False

    def firing(self, mask: Masker) -> tuple[Firing, Refused | None]:
        """The run to be, and why it cannot be made, if so.

        Without the field for its id or its session, it gets one of its own. Without its user it would reach too far.
        """
        trigger, flaw, user = self._trigger, None, None
        prompt = mask(render(trigger.prompt, self.values, trigger.max_chars, f"triggers.{self._name}.max_chars"))
        try:
            user = trigger.user and self.text(trigger.user)
        except Missing as error:
            flaw = Refused(mask(f"It has no user: {error}."))
        subject, session = self.values["subject"][:512], self._if_present(trigger.session)
        firing = Firing(self._id(), self._agent, self._name, subject, session, user, prompt)
        try:
            make_task(firing.fields)
        except Refused as error:
            flaw = error
        return firing, flaw

    def _if_present(self, template: str | None) -> str | None:
        with suppress(Missing):
            return template and self.text(template)
        return None

    def _id(self) -> str:
        if named := self._if_present(self._trigger.id):
            return named if is_part(named) else f"{re.sub(r'[^A-Za-z0-9_-]', '_', named[:100])}-{_digest(named)}"
        if self._trigger.stream:
            return f"t{_digest(self._agent, self._name, self._trigger.stream, self._delivery.id)}"
        return f"t{new_id()}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
