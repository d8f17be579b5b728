"""Runs a script on real gloo, over the loopback interface."""

import os
import subprocess
import sys


def run_on_gloo(script, arguments, ranks, folder):
    """Gives what the ranks have printed."""
    common = {
        "WORLD_SIZE": str(ranks),
        "INIT_METHOD": f"file://{folder}/store",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, script, *arguments],
            env=os.environ | common | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
        )
        for rank in range(ranks)
    ]
    try:
        output = "".join(process.communicate(timeout=600)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * ranks
    return output
