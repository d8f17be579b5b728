"""The few fields of XLA's messages that jaxlib offers no other way to read or write."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from podsim.tensors import Array

LENGTH_DELIMITED = 2


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    number = 0
    for end, byte in enumerate(memoryview(data)[start:], start + 1):
        number |= (byte & 127) << 7 * (end - start - 1)
        if byte < 128:
            return number, end
    raise ValueError("a varint is cut off")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Of a message that holds only integers and strings of bytes."""
    at = 0
    while at < len(message):
        tag, at = read_varint(message, at)
        value, at = read_varint(message, at)
        if tag & 7 == LENGTH_DELIMITED:
            yield tag >> 3, message[at : at + value]
            at += value
        else:
            yield tag >> 3, value


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | LENGTH_DELIMITED) + varint(len(value)) + value


def packed_integers(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        number, at = read_varint(data, at)
        yield number


def assigned_ids(assignment: bytes) -> Array:
    """The ids in a DeviceAssignmentProto, as [replica][partition]."""
    computation_devices, replica_device_ids = 3, 1
    partitions = [
        dict(fields(value)) for number, value in fields(assignment) if number == computation_devices
    ]
    return np.array([list(packed_integers(each[replica_device_ids])) for each in partitions]).T


def with_config(module: bytes, replicas: int, partitions: int) -> bytes:
    """An HloModuleProtoWithConfig for an HloModuleProto."""
    host_program_shape = dict(fields(module))[4]
    config = field(1, host_program_shape) + field(4, replicas) + field(5, partitions)
    return field(1, module) + field(2, config)
