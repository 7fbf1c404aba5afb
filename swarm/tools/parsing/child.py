"""The process in which one parser runs. It limits itself, so it ends in time even if the daemon has died."""

import marshal
import os
import resource
import signal
import sys
from importlib import import_module


def main() -> None:
    paths, module, name, arguments, seconds, memory = marshal.load(sys.stdin.buffer)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    sys.path[:] = paths
    try:
        outcome = "value", getattr(import_module(module), name)(*arguments)
    except MemoryError:
        outcome = "memory", ""
    except ImportError as error:
        outcome = "missing", str(error)
    except Exception as error:
        outcome = "error", str(error) or type(error).__name__
    with answer:
        marshal.dump(outcome, answer)


if __name__ == "__main__":
    main()
