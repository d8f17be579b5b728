"""Finds PyTorch, and imports once what every rank would."""

import importlib
import os
import warnings

from podsim.errors import BadInput, unsupported

# The ranks replace private parts of PyTorch, whose names change from release to release.
SUPPORTED_RELEASES = ("2.13",)
SHARED_MODULES = (
    "torch._dynamo",
    "torch.distributed.fsdp",
    "torch.distributed.tensor.parallel",
    "torch.distributed.pipelining",
    "torch.multiprocessing",
)


def import_torch() -> None:
    # torchrun does the same. Sums then come out alike on every machine, and forking is safe.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        raise BadInput(f"PyTorch cannot be imported: {error}") from None
    release = ".".join(torch.__version__.split(".")[:2])
    if release not in SUPPORTED_RELEASES:
        supported = " or ".join(SUPPORTED_RELEASES)
        raise unsupported(f"podsim supports PyTorch {supported}, and this is {torch.__version__}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in SHARED_MODULES:
            importlib.import_module(module)
