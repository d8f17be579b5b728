"""The `podsim` command. It does `exec` itself, and hands every other command to the program."""

import os
import signal
import sys
from pathlib import Path

from podsim import _native, launcher
from podsim.errors import BadInput, Refusal

PROGRAM = Path(_native.__file__).parent / "bin" / "podsim"


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] != ["exec"]:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(PROGRAM, ["podsim", *arguments])
    try:
        return launcher.main(arguments[1:])
    except (BadInput, Refusal) as error:
        print(_native.printable(f"podsim: {error}"), file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
