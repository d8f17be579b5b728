"""TCPStore and FileStore. No socket is opened, and no file is written."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from podsim.torch_ranks.messages import MICROSECOND, SECOND, StoreCall, Wait, picoseconds
from podsim.torch_ranks.rank.clock import pause
from podsim.torch_ranks.rank.host import at_caller, host

DEFAULT_TIMEOUT = timedelta(minutes=5)
# Those of the store and of the two backends.
DEFAULT_TIMEOUTS = (DEFAULT_TIMEOUT, timedelta(minutes=10), timedelta(minutes=30))
ROUND_TRIP = 100 * MICROSECOND
# C++ code that holds a store does not keep its Python half alive.
stores: list["Store"] = []


def as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class Store(dist.Store):
    def __init__(self, address: str, timeout: timedelta = DEFAULT_TIMEOUT) -> None:
        super().__init__()
        self.address = address
        self.set_timeout(timeout)
        self._last_call: tuple[object, ...] = ()
        self._repeats = 0
        stores.append(self)

    def _call(self, method: str, *arguments: Any) -> Any:
        """A call that is repeated with the same answer takes ever longer, so that polling ends
        soon.
        """
        answer = host.call_store(StoreCall(self.address, method, arguments))
        self._repeats = (
            min(self._repeats + 1, 100) if self._last_call == (method, arguments, answer) else 0
        )
        self._last_call = (method, arguments, answer)
        pause(min(ROUND_TRIP << (self._repeats // 4), SECOND), f"store.{method}")
        return answer

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        limit = self.timeout if timeout is None else timeout
        names = (repr(re.sub(r"^(default_pg/)?0//", "", key)) for key in keys)
        wait = Wait(
            f"waits for the store's key {', '.join(names)}{at_caller()}",
            timeout=picoseconds(limit) or None,
            is_timeout_default=timeout is None and limit in DEFAULT_TIMEOUTS,
            store=self.address,
            keys=list(keys),
        )
        if host.wait(wait).outcome == "timeout":
            milliseconds = round(limit.total_seconds() * 1000)
            raise dist.DistStoreError(
                f"wait timeout after {milliseconds}ms, keys: {', '.join('/' + key for key in keys)}"
            )

    def get(self, key: str) -> bytes:
        while (value := self._call("get", key)) is None:
            self.wait([key])
        return bytes(value)

    def set(self, key: str, value: str | bytes) -> None:
        self._call("set", key, as_bytes(value))

    def append(self, key: str, value: str | bytes) -> None:
        self._call("append", key, as_bytes(value))

    def add(self, key: str, amount: int) -> int:
        total = self._call("add", key, amount)
        if total is None:
            raise dist.DistNetworkError(f"the value of the key {key!r} is not a number")
        return int(total)

    def compare_set(self, key: str, expected: str | bytes, desired: str | bytes) -> bytes:
        return bytes(self._call("compare_set", key, as_bytes(expected), as_bytes(desired)))

    def check(self, keys: Sequence[str]) -> bool:
        return bool(self._call("check", list(keys)))

    def delete_key(self, key: str) -> bool:
        return bool(self._call("delete_key", key))

    def list_keys(self) -> list[str]:
        return list(self._call("list_keys"))

    def num_keys(self) -> int:
        return len(self.list_keys())

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        return [self.get(key) for key in keys]

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        for key, value in zip(keys, values, strict=True):
            self.set(key, value)

    def queue_push(self, key: str, value: str | bytes) -> None:
        self._call("queue_push", key, as_bytes(value))

    def queue_pop(self, key: str, block: bool = True) -> bytes:
        while (value := self._call("queue_pop", key)) is None:
            if not block:
                raise dist.QueueEmptyError("queue is empty")
            self.wait([key])
        return bytes(value)

    def queue_len(self, key: str) -> int:
        return int(self._call("queue_len", key))

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "Store":
        return Store(self.address, self.timeout)


class TCPStore(Store):
    """Stores are told apart by their ports. Port 0 stands for a free one."""

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = DEFAULT_TIMEOUT,
        wait_for_workers: bool = True,
        *_: Any,
        **_options: Any,
    ) -> None:
        self.host = host_name
        self.port = port or 40_000 + (host.identity.rank * 16 + len(stores)) % 20_000
        super().__init__(f"port {self.port}", timeout)
        if world_size is not None and world_size > 0:
            arrivals = self.add("init/", 1)
            while is_master and wait_for_workers and arrivals < world_size:
                arrivals = self.add("init/", 0)


class FileStore(Store):
    def __init__(self, file_name: str, world_size: int = -1) -> None:
        self.path = file_name
        super().__init__(f"file {file_name}")
