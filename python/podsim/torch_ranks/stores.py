"""The key-value stores of a job, which the coordinator holds."""

from collections import deque
from collections.abc import Sequence


class Store:
    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._queues: dict[str, deque[bytes]] = {}
        self._balances: dict[str, dict[int, int]] = {}
        # How often it has been changed.
        self.version = 0

    def check(self, keys: Sequence[str]) -> bool:
        return all(key in self._values or self._queues.get(key) for key in keys)

    def get(self, key: str) -> bytes | None:
        return self._values.get(key)

    def set(self, key: str, value: bytes) -> None:
        self.version += self._values.get(key) != value
        self._values[key] = value

    def append(self, key: str, value: bytes) -> None:
        self.set(key, self._values.get(key, b"") + value)

    def add(self, key: str, amount: int) -> int | None:
        """None if the key holds something other than a number."""
        try:
            total = int(self._values.get(key, b"0")) + amount
        except ValueError:
            return None
        self.set(key, str(total).encode())
        return total

    def compare_set(self, key: str, expected: bytes, desired: bytes) -> bytes:
        if self._values.get(key, b"") == expected:
            self.set(key, desired)
        return self._values.get(key, expected)

    def delete_key(self, key: str) -> bool:
        self.version += 1
        return self._values.pop(key, None) is not None

    def list_keys(self) -> list[str]:
        return list(self._values)

    def queue_push(self, key: str, value: bytes) -> None:
        self.version += 1
        self._queues.setdefault(key, deque()).append(value)

    def queue_pop(self, key: str) -> bytes | None:
        return self._queues[key].popleft() if self._queues.get(key) else None

    def queue_len(self, key: str) -> int:
        return len(self._queues.get(key, ()))

    def count_message(self, key: str, sender: int, change: int) -> None:
        """Keeps in `key` the first sender of which more has been sent than received, if any."""
        balances = self._balances.setdefault(key, {})
        balances[sender] = balances.get(sender, 0) + change
        if balances[sender] == 0:
            del balances[sender]
        self.delete_key(key)
        for first, balance in balances.items():
            if balance > 0:
                self.set(key, str(first).encode())
                break
