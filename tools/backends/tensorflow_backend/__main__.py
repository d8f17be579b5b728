"""The TensorFlow backend's entry point."""

import os
import sys

from common.server import serve, take_standard_output


def main() -> None:
    if len(sys.argv) > 1:
        sys.exit("usage: start tensorflow [--check]")
    output = take_standard_output()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Its results depend on the processor.

    # Importing prints and reads the environment, so it comes only now.
    import tensorflow as tf

    from tensorflow_backend.steps import STEPS

    tf.get_logger().setLevel("ERROR")
    serve({"name": "tensorflow", "version": tf.__version__}, STEPS, output)


main()
