"""YAML loaders that give up early on deep brackets, which PyYAML scans in quadratic time."""

from typing import Any

import yaml

MAX_DEPTH = 40


class _Scanner(yaml.scanner.Scanner):
    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(token)


class SafeLoader(yaml.SafeLoader, _Scanner):
    pass


class BaseLoader(yaml.BaseLoader, _Scanner):
    """Every scalar is text."""
