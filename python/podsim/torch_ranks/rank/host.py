"""The rank's link to the coordinator. Ops collect here, and go out when the host has to wait."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from podsim import _native, places
from podsim.errors import unsupported
from podsim.torch_ranks.messages import (
    Contents,
    Delivery,
    Identity,
    Leave,
    LegId,
    Op,
    Payload,
    Request,
    Resume,
    Served,
    Spawn,
    StoreCall,
    Terminate,
    Wait,
)
from podsim.torch_ranks.processes import Link


def at_caller() -> str:
    """Such as " at train.py:12", or nothing."""
    place = places.caller()
    return f" at {place}" if place else ""


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    LIBC.fflush(None)


LIBC = ctypes.CDLL(None)


class Host:
    identity: Identity
    cluster: _native.RankCluster
    link: Link
    take_results: Callable[[list[tuple[LegId, Contents]]], None]

    def __init__(self) -> None:
        self.now = 0
        self.op_count = 0
        # Ops from this one on can still be changed.
        self.first_unsent = 0
        self.payloads: list[Payload] = []
        self.peak_memory = 0
        self.deferred_kernels = 0
        # Why its device no longer answers.
        self.device_loss = ""
        self._ops: list[Op] = []
        self._notes: dict[str, bool] = {}
        self._process = 0
        self._thread = 0

    def connect(self, identity: Identity, link: Link) -> None:
        """Returns at the rank's first turn."""
        self.identity = identity
        self.link = link
        self.op_count = self.first_unsent = 0
        self._process = os.getpid()
        self._thread = threading.get_ident()
        self.now = self.receive().now

    @property
    def is_own_thread(self) -> bool:
        """A loader's workers, and the script's other threads, are not simulated."""
        return threading.get_ident() == self._thread and os.getpid() == self._process

    def issue(self, op: Op) -> int:
        self._ops.append(op)
        self.op_count += 1
        return self.op_count - 1

    def note(self, text: str) -> None:
        """For the summary, once."""
        self._notes.setdefault(text, False)

    def wait(self, wait: Wait, has_values: Callable[[], bool] | None = None) -> Resume:
        """Ends the rank's turn. Values that come meanwhile are taken in."""
        wait.needs_values = has_values is not None and not has_values()
        self.send(wait)
        while isinstance(message := self.receive(), Delivery):
            self.take_results(message.results)
            self.send(Served(has_values is not None and has_values()))
        assert isinstance(message, Resume)
        self.now = message.now
        self.take_results(message.results)
        if message.outcome == "device_lost":
            self.device_loss = message.message
            self.raise_device_loss()
        return message

    def raise_device_loss(self) -> NoReturn:
        raise torch.AcceleratorError(f"CUDA error: unspecified launch failure ({self.device_loss})")

    def call_store(self, call: StoreCall) -> Any:
        self.send(call)
        return self.receive()[0]

    def refuse(self, message: str) -> NoReturn:
        """Stops the job over something that podsim cannot answer for.

        The script cannot catch it.
        """
        self.stop_job(unsupported(f"{message}{at_caller()}").error)

    def stop_job(self, error: dict[str, Any]) -> NoReturn:
        if os.getpid() != self._process:
            raise RuntimeError(f"podsim: in a process that a rank has started, {error['message']}")
        self.leave(Leave(error, is_refusal=True))

    def leave(self, leave: Leave) -> NoReturn:
        self._send(leave)
        os._exit(0)

    def send(self, action: Wait | StoreCall | Served | Spawn) -> None:
        if not self.is_own_thread:
            self.refuse("only a rank's main thread may use a device, a process group or a store")
        self._send(action)

    def _send(self, action: Wait | StoreCall | Served | Spawn | Leave) -> None:
        flush_output()
        notes = [note for note, is_sent in self._notes.items() if not is_sent]
        self._notes.update(dict.fromkeys(notes, True))
        request = Request(
            action, self._ops, self.payloads, notes, self.peak_memory, self.deferred_kernels > 0
        )
        self._ops = []
        self.payloads = []
        self.first_unsent = self.op_count
        try:
            self.link.send(request)
        except OSError:
            os._exit(1)

    def receive(self) -> Any:
        try:
            message = self.link.recv()
        except (EOFError, OSError):
            os._exit(1)
        if isinstance(message, Terminate):
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                flush_output()
                os._exit(1)
        return message


host = Host()
