"""The backend protocol.

TensorFlow and XLA abort or hang on some input. So a forked worker answers, and a step that kills it
costs only another fork: the slow import has already happened in this process.
"""

import json
import multiprocessing
import os
import resource
import signal
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import TextIO

from common.answers import Json, Step, answer, error_answer

STEP_SECONDS = 300


def take_standard_output() -> TextIO:
    """Returns it for the caller alone. All other printing, native too, goes to standard error."""
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return output


def limit_step(seconds: int) -> None:
    """Kills the worker unless the step ends in time. Nothing else interrupts native code."""
    signal.alarm(seconds)


class Worker:
    def __init__(self, steps: Mapping[str, Step], output: TextIO) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.pipe.close()
                output.close()
                self.work(steps, far_end)
            finally:
                os._exit(0)
        far_end.close()

    @staticmethod
    def work(steps: Mapping[str, Step], pipe: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        while True:
            scenario, first = pipe.recv()
            for step in scenario["steps"][first:]:
                limit_step(STEP_SECONDS)
                result = answer(steps, scenario, step)
                limit_step(0)
                pipe.send(result)

    def end(self) -> str:
        """Waits for the worker, and says how it ended."""
        self.pipe.close()
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        if status == -signal.SIGALRM:
            return "did not finish this step in time"
        cause = signal.Signals(-status).name if status < 0 else f"status {status}"
        return f"ended its process on this step, with {cause}"


def serve(about: Json, steps: Mapping[str, Step], output: TextIO) -> None:
    worker = Worker(steps, output)
    for line in sys.stdin.buffer:
        if line.isspace():
            continue
        scenario = json.loads(line)
        answers: list[Json] = []
        while len(answers) < len(scenario["steps"]):
            try:
                worker.pipe.send((scenario, len(answers)))
                while len(answers) < len(scenario["steps"]):
                    answers.append(worker.pipe.recv())
            except (EOFError, ConnectionError):
                answers.append(error_answer("UNIMPLEMENTED", f"{about['name']} {worker.end()}"))
                worker = Worker(steps, output)
        reply = {"answers": answers, "backend": about}
        print(json.dumps(reply), file=output, flush=True)
    worker.end()
    os._exit(0)  # Tearing the real system's modules down takes a second.
