"""The nursery, with cues such as `t1#3`: the third step that writes entries in the tree of task t1."""

from collections import Counter

from swarm.store import steps
from tests.crash import nursery

_steps = Counter()


def kinds_of(operation, arguments):
    if operation is not steps.commit or not arguments[1].entries:
        return set()
    _steps[root := arguments[0].root] += 1
    return {f"{root}#{_steps[root]}"}


if __name__ == "__main__":
    nursery.kinds_of = kinds_of
    nursery.main()
