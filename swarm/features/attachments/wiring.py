"""Before a model is asked, all that has been attached is opened."""

from functools import partial

from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.daemon.checks import check_model, require_name
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.attachments import copies
from swarm.features.attachments.describing import describe_next
from swarm.features.attachments.opening import Opener
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> None:
    for name, model in config.models.items():
        if model.describer is None:
            continue
        require_name(config, key := ("models", name, "describer"), model.describer, config.models, "model")
        if not config.models[model.describer].sees_images:
            raise config.document.error(key, f"{model.describer} is shown no images either. Give it `images: true`.")
        for agent, settings in config.agents.items():
            if config.model_of(settings) == name:
                check_model(config, key, agent, model.describer)


async def start(node: Node) -> None:
    node.harness.hooks.before_request.append(partial(_catch_up, Opener()))


async def _catch_up(opener: Opener, run: Run) -> None:
    """Each step commits, and so may bring a steer with more files."""
    await copies.follow(run)
    while True:
        progress = run.conversation.progress
        if progress.opened < len(progress.attached):
            await opener.open(run, progress.attached[progress.opened])
        elif not await describe_next(run):
            return


WIRING = Wiring(check=check, start=start)
