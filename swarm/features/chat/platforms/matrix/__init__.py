"""Matrix, with end-to-end encryption where a room has it.

`adapter` turns events into messages and back. It reads and sends them through `rooms`, which alone decides what is
encrypted. Below that, `megolm` encrypts a room's events, `olm` carries their keys from device to device, and `devices`
says whose a device is. The cryptography itself is vodozemac's. The keys are in swarm's store.
"""

from swarm.features.chat.platforms.matrix.adapter import Matrix

__all__ = ["Matrix"]
