"""Places in the user's own code."""

import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType, TracebackType

PACKAGE = os.path.dirname(os.path.abspath(__file__))
LIBRARY_FOLDERS = tuple(folder + os.sep for folder in (sysconfig.get_path("stdlib"), PACKAGE))


def as_text(name: str) -> str:
    """A file's name may have bytes that are not UTF-8, which the C++ code does not take."""
    return os.fsencode(name).decode(errors="replace")


def is_library(file: str) -> bool:
    is_installed = (
        f"{os.sep}site-packages{os.sep}" in file or f"{os.sep}dist-packages{os.sep}" in file
    )
    return is_installed or file.startswith((*LIBRARY_FOLDERS, "<frozen "))


def first_user_place(frames: Iterable[tuple[FrameType, int]]) -> str:
    """Such as "train.py:12". A program that is itself installed counts as the user's."""
    for frame, line in frames:
        is_main = frame.f_globals.get("__name__") == "__main__"
        if is_main or not is_library(frame.f_code.co_filename):
            return f"{as_text(os.path.basename(frame.f_code.co_filename))}:{line}"
    return ""


def caller() -> str:
    """Empty on a thread that only a library runs."""
    return first_user_place(traceback.walk_stack(sys._getframe()))


def raiser(frames: TracebackType | None) -> str:
    return first_user_place(reversed(list(traceback.walk_tb(frames))))
