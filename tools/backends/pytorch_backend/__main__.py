"""The PyTorch backend's entry point."""

import os

from common.server import serve, take_standard_output


def main() -> None:
    output = take_standard_output()
    # The ranks are forked, and meet on this machine alone.
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")

    # Importing prints and reads the environment, so it comes only now.
    import torch

    # DTensor would import this at its first use, and so anew in every rank.
    import torch._dynamo

    from pytorch_backend import steps

    serve({"name": "pytorch", "version": torch.__version__}, steps.STEPS, output)


main()
