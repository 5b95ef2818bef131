"""The command line: `rshd`, or `python -m rshd` under torchrun."""

import atexit
import gc
import signal
import sys

from rshd.cli import terminal
from rshd.cli.app import build_app
from rshd.schemas.errors import Refused

# Allocations between collections. At the default of 700, a fifth of a short command goes on scanning the objects
# that importing torch creates, and as much again on scanning them at exit.
_COLLECT_EVERY = 100_000


def main() -> None:
    gc.set_threshold(_COLLECT_EVERY)
    atexit.register(gc.freeze)
    terminal.show_log()
    try:
        build_app()(prog_name="rshd")
    except Refused as error:
        terminal.tell(f"rshd: {error}")
        sys.exit(2)
    except BrokenPipeError:
        # The reader has left, as `head` does.
        terminal.silence(sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        terminal.tell(f"rshd: {error}")
        sys.exit(2)


if __name__ == "__main__":
    main()
