"""The `batchline` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command line of this process."""
    # Python's own handler would run only once the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return 0 if _native.run_command([sys.executable, "-m", "batchline"], sys.argv[1:]) else 1


if __name__ == "__main__":
    sys.exit(main())
