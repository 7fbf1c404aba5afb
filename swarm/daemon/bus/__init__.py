"""The daemon's side of the bus: what it does with each kind of message."""
