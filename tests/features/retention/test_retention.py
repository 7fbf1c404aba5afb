from swarm import Context, tool
from swarm.features.retention import queries
from tests.support.model import call, say


def test_a_task_id_that_is_used_again_gives_its_calls_new_keys(site, model):
    @tool(effect="idempotent")
    async def pay(context: Context) -> str:
        """Pay."""
        return f"{context.call_id} {context.key}"

    async def prune():
        await site.node.store.write(queries.prune, 0, 0)

    model.on("go", call("pay"), lambda request: say(request.last))
    site.start([pay])
    first = site.run("go", id="invoice")["output"].split()
    site.inside(prune())
    again = site.run("go", id="invoice")["output"].split()
    assert first[0] == again[0] and first[1] != again[1]
