"""Tools: the registry, and the back ends on which they run."""
