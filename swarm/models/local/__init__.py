"""The `local` provider: `prompt` words a request, `worker` runs the model, and `provider` looks after the worker."""

from swarm.models.local.provider import LocalModel, missing_extra

__all__ = ["LocalModel", "missing_extra"]
