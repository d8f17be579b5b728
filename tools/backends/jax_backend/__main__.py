"""The JAX backend's entry point."""

import argparse
import os

from common.server import serve, take_standard_output


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="start jax", description="With no command, speaks podsim's backend protocol."
    )
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("topology", help="print this machine as a topology file")
    timing = commands.add_parser("time", help="time collectives, for `podsim calibrate`")
    timing.add_argument("--max-bytes", type=int, default=16 << 20, help="default: 16 MiB")
    timing.add_argument("--repeats", type=int, default=10, help="of each size; default: 10")
    kernels = commands.add_parser("time-kernels", help="time kernels, for `podsim calibrate`")
    kernels.add_argument("--dtype", choices=["bf16", "f16", "f32"], default="bf16")
    kernels.add_argument("--max-size", type=int, help="of a side; default: 8192, or 1024 on a CPU")
    kernels.add_argument("--repeats", type=int, default=5, help="of each kernel; default: 5")
    options = parser.parse_args()
    output = take_standard_output()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    # Importing prints and reads the environment, so it comes only now.
    import jax

    from jax_backend import kernel_times, machine, steps

    jax.config.update("jax_enable_x64", True)
    if options.command == "topology":
        machine.print_topology(output)
    elif options.command == "time":
        machine.print_times(output, options.max_bytes, max(options.repeats, 1))
    elif options.command == "time-kernels":
        kernel_times.print_kernel_times(
            output, options.dtype, options.max_size, max(options.repeats, 1)
        )
    else:
        # The collectives of XLA's CPU runtime pass over NaNs, and so do NCCL's.
        serve({"name": "jax", "version": jax.__version__, "skips_nans": True}, steps.STEPS, output)
    output.close()


main()
