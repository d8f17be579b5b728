"""Random numbers on the device.

CUDA's generator is a seed and an offset, which each kernel moves on. DTensor gives every shard its
own values by setting that offset. So this one has the same state, and draws each kernel's numbers
from a CPU generator that the state seeds. They are not the numbers that a GPU would draw.
"""

import contextlib
import hashlib
import random
import struct
import sys
from collections.abc import Iterator
from typing import Any

import torch

from podsim.torch_ranks.messages import Identity

CpuGenerator = torch.Generator
STATE = struct.Struct("<QQ")
SEED_MASK = 2**64 - 1


def mixed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


class DeviceGenerator(torch.Generator):
    """It is a CPU generator only so that operators take it."""

    def __new__(cls, *_: object) -> "DeviceGenerator":
        generator: DeviceGenerator = CpuGenerator.__new__(cls)
        return generator

    def __init__(self, index: int = 0) -> None:
        self._index = index
        self._seed = CpuGenerator.initial_seed(self)
        self._offset = 0
        generators[self._cdata] = self

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", self._index)

    def manual_seed(self, seed: int) -> "DeviceGenerator":
        self._seed = int(seed) & SEED_MASK
        self._offset = 0
        return self

    def seed(self) -> int:
        return self.manual_seed(random.getrandbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return int(self._seed)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "DeviceGenerator":
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        return torch.frombuffer(
            bytearray(STATE.pack(self._seed, self._offset)), dtype=torch.uint8
        ).clone()

    def set_state(self, state: torch.Tensor) -> "DeviceGenerator":
        if state.nbytes != STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = STATE.unpack(bytes(state.tolist()))
        return self

    def next_seed(self) -> int:
        """For one kernel. `advance` must follow."""
        return mixed(self._seed, self._offset)

    def advance(self, count: int) -> None:
        self._offset += count + -count % 4


# By the address of the C++ object, since an operator may be handed another Python object for it.
generators: dict[int, DeviceGenerator] = {}
default_generator = DeviceGenerator()


def take_generator(kwargs: dict[str, Any]) -> DeviceGenerator:
    given = kwargs.get("generator")
    if given is None:
        return default_generator
    if given._cdata not in generators:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    kwargs["generator"] = None
    return generators[given._cdata]


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Leaves the CPU's generator as it was."""
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


def seed_process(identity: Identity) -> None:
    """Real processes that the script does not seed all differ. Forked ones would be alike."""
    seed = mixed(identity.seed, identity.attempt, identity.rank)
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    default_generator.manual_seed(mixed(seed))
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)


class GeneratorType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, CpuGenerator)

    def __call__(cls, device: Any = "cpu") -> Any:
        where = torch.device(device)
        return DeviceGenerator(where.index or 0) if where.type == "cuda" else CpuGenerator(where)


def install() -> None:
    torch.Generator = GeneratorType("Generator", (), {"__module__": "torch._C"})
