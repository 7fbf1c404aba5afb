from swarm.features.chat import queries
from swarm.store import overview
from tests.support.waiting import eventually

SHELL = {"tools": ["shell", "delegate", "ask_user"]}


def report(site, name="chat"):
    return site.ask("daemon.status")["bridges"][name]


def prompts(model):
    """The first line of what the model was last told, in each request."""
    return [request.task.partition("\n")[0] for request in model.requests]


def quiet(site):
    """Wait until no run and no reply is outstanding, so that a test can say what was not sent."""

    async def is_quiet(tx):
        unsent = await overview.unsent(tx)
        return not (await overview.unfinished(tx) or queries.LANE in unsent or queries.DEFERRED_LANE in unsent)

    eventually(lambda: site.read(is_quiet))
