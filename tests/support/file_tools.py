"""The operations behind the file tools, without a daemon."""

from swarm.tools import workspace


class Files:
    """The operations behind the tools, as one run uses them."""

    def __init__(self, folder, root="work"):
        self.root, self.seen = folder / root, {}
        self.root.mkdir(parents=True, exist_ok=True)
        self.request = {"root": str(self.root), "database": f"{folder}/home/swarm.db", "seen": self.seen}
        self.request |= {"configs": [f"{folder}/agents.yaml"], "max_bytes": 10_000, "max_hits": 3, "timeout": 60}

    def __call__(self, operation, *arguments):
        answer = workspace.perform(self.request | {"operation": operation, "arguments": arguments})
        self.seen |= answer["saw"]
        return "Error: " * answer["failed"] + answer["text"]

    def read(self, path, start=1, end=None):
        return self("read", path, start, end)

    def all_ways(self, path):
        return [self.read(path), self("write", path, "x"), self("edit", path, "k", "x"), self("search", path, "k", "*")]
