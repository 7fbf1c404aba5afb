"""Which models have answered in this store. When one of those refuses the key or the bill, its work is held."""

from collections.abc import Mapping

from swarm.store import kv, outbox
from swarm.store.base import Tx


async def note_answer(tx: Tx, model: str) -> None:
    await kv.put(tx, f"answered:{model}", "answers")


async def note_refusal(tx: Tx, model: str, explanation: str | None) -> bool:
    """Whether the model has ever answered. If it did until now, the operator is given any `explanation`."""
    state = await kv.get(tx, f"answered:{model}")
    if state == "answers" and explanation:
        await kv.put(tx, f"answered:{model}", "refuses")
        text = f"Work is held for {explanation} It goes on by itself when the model answers again."
        await outbox.alert(tx, f"model:{model.partition(':')[0]}", text)
    return state is not None


async def adopt(tx: Tx, models: Mapping[str, str]) -> None:
    """An upgraded store knows only for which agents a model has answered. `models` gives each agent's."""
    for agent, model in models.items():
        if await kv.get(tx, mark := f"answered:agent:{agent}"):
            await kv.forget(tx, mark)
            await note_answer(tx, model)
