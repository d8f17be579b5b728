"""Runs a function in a real gloo group, with a process for each rank."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from typing import Any

import torch.distributed as dist
from common.answers import Json, Unsupported
from common.topology import devices_of

MOST_RANKS = 32


def device_count(scenario: Json) -> int:
    ids = sorted(device["id"] for device in devices_of(scenario) if "id" in device)
    if ids != list(range(len(ids))):
        raise Unsupported("ranks count from 0, with no gaps")
    return len(ids)


def run_rank(
    function: Callable[[int], Any], rank: int, size: int, store: str, pipe: Connection
) -> None:
    try:
        dist.init_process_group("gloo", f"file://{store}", timedelta(seconds=60), size, rank)
        answer = function(rank)
        dist.barrier()
    except Exception as error:
        answer = Unsupported(f"PyTorch says: {str(error).splitlines()[0]}")
    pipe.send(answer)
    # It stays until it is ended, so that no peer sees its connection close.
    pipe.recv()


def on_ranks(size: int, function: Callable[[int], Any]) -> list[Any]:
    """Gives what `function(rank)` returns, by rank."""
    if size > MOST_RANKS:
        raise Unsupported(f"this backend runs at most {MOST_RANKS} ranks")
    context = multiprocessing.get_context("fork")
    ranks = {}
    answers = {}
    processes = []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(size):
                own, childs = context.Pipe()
                ranks[own] = rank
                arguments = (function, rank, size, os.path.join(folder, "store"), childs)
                processes.append(context.Process(target=run_rank, args=arguments, daemon=True))
                processes[-1].start()
                childs.close()
            while ranks:
                for pipe in [each for each in ranks if each in wait(list(ranks))]:
                    answer = answers[ranks.pop(pipe)] = pipe.recv()
                    if isinstance(answer, Unsupported):
                        raise answer
        except EOFError:
            raise Unsupported("gloo ended its process on this step") from None
        finally:
            for process in processes:
                process.kill()
                process.join()
    return [answers[rank] for rank in range(size)]
