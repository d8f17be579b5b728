"""The `podsim` command.

It does the commands that need Python, and hands the rest to the program.
"""

import importlib
import os
import signal
import sys
from pathlib import Path

from podsim import _native
from podsim.errors import BadInput, Refusal

PROGRAM = Path(_native.__file__).parent / "bin" / "podsim"
COMMAND_MODULES = {
    "exec": "podsim.launcher",
    "torchrun": "podsim.torch_ranks.command",
    "diagnose": "podsim.flight_recorder.command",
}


def main() -> int:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] not in COMMAND_MODULES:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(PROGRAM, ["podsim", *arguments])
    try:
        return int(importlib.import_module(COMMAND_MODULES[arguments[0]]).main(arguments[1:]))
    except (BadInput, Refusal) as error:
        print(_native.printable(f"podsim: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
