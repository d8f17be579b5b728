"""--slurm on a real Slurm that listens on loopback. usage: slurm_test.py PODSIM"""

import ipaddress
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PODSIM = str(Path(sys.argv.pop(1)).resolve())
HOST = socket.gethostname().split(".")[0]
SKIPPED = 77
NAME = "$(touch made); \"y\" 'z' `touch made`\n#SBATCH %a"
OPS = [{"op": "compute", "time": "1ms"}, {"op": "all_reduce", "bytes": "1MiB"}] * 10
SWEEP = {
    "name": NAME,
    "topology": "gpu-8",
    "chaos": {"faults": 2, "max_time": "75ms"},
    "steps": [{"do": "run", "programs": {"*": OPS}}],
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def configuration(folder):
    return f"""ClusterName=test
SlurmctldHost={HOST}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MaxArraySize=3
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName={HOST} NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def wait_for(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)
    return found


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def running_tasks():
    return output_of("squeue", "--noheader", "--array", "--states=RUNNING", "--format=%i")


class SlurmTest(unittest.TestCase):
    @classmethod
    def start_daemon(cls, *command):
        daemon = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        cls.addClassCleanup(daemon.wait)
        cls.addClassCleanup(daemon.terminate)

    @classmethod
    def setUpClass(cls):
        state = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir="/tmp")))
        state.chmod(0o755)
        subprocess.run(["mungekey", "--create", f"--keyfile={state}/munge.key"], check=True)
        cls.start_daemon(
            "munged",
            "--foreground",
            f"--key-file={state}/munge.key",
            f"--socket={state}/munge.sock",
            f"--pid-file={state}/munged.pid",
            f"--seed-file={state}/munge.seed",
        )
        wait_for((state / "munge.sock").exists)
        (state / "slurm.conf").write_text(configuration(state))
        os.environ["SLURM_CONF"] = str(state / "slurm.conf")
        cls.start_daemon("slurmctld", "-D")
        cls.start_daemon("slurmd", "-D", "-N", HOST)
        wait_for(lambda: output_of("sinfo", "--noheader", "--format=%t") == ["idle"])

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())) / '$(x); "y" \'%j'
        self.folder.mkdir()
        others = [{"name": f"other {i}", "steps": [{"do": "devices"}]} for i in range(5)]
        (self.folder / "a b.json").write_text(json.dumps([SWEEP, *others]))

    def start(self, *flags):
        command = [PODSIM, "run", "a b.json", "--json", "--filter", NAME, "--filter", "other"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*command, *flags], cwd=self.folder, text=True, **pipes)
        self.enterContext(process)
        self.addCleanup(process.terminate)
        return process

    def test_a_sweep_with_a_killed_task_gives_the_local_answers(self):
        flags = ["--seeds", "60000"]  # Enough for the tasks to outlast the kill.
        process = self.start(*flags, "--slurm", "5")
        draft = wait_for(lambda: next(self.folder.glob(".podsim-*/shard-1.jsonl.*"), None))
        job = draft.suffix[1:]
        subprocess.run(["scancel", "--signal=KILL", "--full", job], check=True)
        out, err = process.communicate()
        self.assertIn("using 3 tasks", err)
        self.assertIn("lost task 1; submitting again", err)
        local = self.start(*flags)
        self.assertEqual(out, local.communicate()[0])
        self.assertEqual((process.returncode, local.returncode), (1, 1))
        self.assertGreater(json.loads(out.splitlines()[0])["sweep"]["failed"], 0)
        self.assertEqual(os.listdir(self.folder), ["a b.json"])

    def test_ctrl_c_cancels_the_job(self):
        process = self.start("--seeds", str(10**12), "--slurm", "2")
        wait_for(running_tasks)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), 130)
        wait_for(lambda: not output_of("squeue", "--noheader"))

    def test_a_refusal_of_sbatch_is_passed_on(self):
        process = self.start("--slurm", "2", "--sbatch=--partition=none")
        self.assertIn("invalid partition", process.communicate()[1].lower())
        self.assertEqual(process.returncode, 2)
        self.assertEqual(os.listdir(self.folder), ["a b.json"])


def why_skipped():
    if not all(map(shutil.which, ("sbatch", "slurmd", "slurmctld", "munged"))):
        return "Slurm is not installed; `tools/setup slurm` installs it"
    if os.geteuid() != 0:
        return "Slurm's daemons need root"
    # The daemons listen on whatever the host's name stands for.
    addresses = output_of("sh", "-c", 'getent ahosts "$(hostname)" | cut -d" " -f1')
    if not addresses or not all(ipaddress.ip_address(text).is_loopback for text in addresses):
        return "the host's name is not a loopback address"
    return None


if __name__ == "__main__":
    if reason := why_skipped():
        print("skipped:", reason)
        sys.exit(SKIPPED)
    unittest.main()
