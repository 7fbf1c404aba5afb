"""Tools: the registry, the built-in ones, and where they run."""
