import json
import os
import sqlite3
from contextlib import closing

import pytest
import yaml

from swarm.config.load import load_config


class Move:
    """Another program's folder, and an installation of swarm that has no agents.yaml yet."""

    def __init__(self, site):
        self.site, self.folder, self.program = site, site.folder / "theirs", None
        site.config.unlink()
        site.env = {name: value for name, value in site.env.items() if not name.endswith(("_API_KEY", "_TOKEN"))}

    def write(self, files):
        for name, content in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".jsonl"):
                content = "\n".join(each if isinstance(each, str) else json.dumps(each) for each in content)
            elif not isinstance(content, str | bytes):
                content = yaml.safe_dump(content) if name.endswith(".yaml") else json.dumps(content)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def database(self, name, **tables):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("PRAGMA journal_mode = WAL")
            for table, rows in tables.items():
                columns = list(dict.fromkeys(key for row in rows for key in row))
                connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
                values = [list(map(row.get, columns)) for row in rows]
                connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)

    def __call__(self, *flags):
        """Import, and see that the source is as it was. Gives each item's result and detail."""
        before = self.files(self.folder)
        report = self.site.json("import", self.program, self.folder, *flags)
        assert self.files(self.folder) == before
        self.steps = "\n".join(report["next"])
        return {row["item"]: f"{row['result']}: {row['detail']}" for row in report["items"]}

    @staticmethod
    def files(folder):
        """Read by no open file of this process: closing one would drop the locks of a test's own connection."""
        return {path: (status.st_size, status.st_mtime_ns) for path in folder.rglob("*") if (status := os.lstat(path))}

    @property
    def data(self):
        return yaml.safe_load(self.site.config.read_text())

    @property
    def config(self):
        return load_config(self.site.config)

    def found(self, query):
        return [hit["snippet"] for hit in self.site.json("search", query) if not hit["partial"]]


@pytest.fixture
def move(site, request):
    made = Move(site)
    made.program = request.module.PROGRAM
    return made
