"""Parsing files from outside. `process` runs a parser; the other modules are loaded in the process that it starts."""
