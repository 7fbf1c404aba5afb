"""The `local` provider: `prompt` builds a prompt, `worker` runs the model, and `provider` manages the worker."""
