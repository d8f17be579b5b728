"""What each release stored and printed, against this program. usage: frozen_test.py PODSIM

tools/freeze makes a release's folder under tests/frozen. It is never changed afterwards.
Every verdict and value is held, but for wording and for a model's estimates, which may improve.
"""

import json
import re
import subprocess
import sys
import unittest
from pathlib import Path

PODSIM = str(Path(sys.argv.pop(1)).resolve())
RELEASES = sorted((Path(__file__).resolve().parents[1] / "frozen").iterdir())
# Times, memory and what follows from them. Their keys and types are held all the same.
ESTIMATES = re.compile(
    r"_ns$|_range$|bandwidth|_percent$|^trace_hash$|^(max_|peak_)?memory$|^busiest_link$|^critical_path$"
    r"|^flops$|^calibrated$|^algorithm$|^links$|^(fastest|slowest)_seed$|^collectives$"
)
# It loses an entry when podsim learns to compute an op.
OPEN_LISTS = {"shape_only_ops"}
WORDING = {"message", "warnings", "notes", "failures", "replay", "why"} | OPEN_LISTS
# Their members are users' names and figures, and may come and go with a corrected result.
MAPS = {"parts", "hosts", "left_out", "peak_memory", "wait_ns", "transfer_ns", "compute_ns"}


def podsim(release, *arguments):
    return subprocess.run([PODSIM, *arguments], cwd=release, capture_output=True, text=True)


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def keys_of(value, path=""):
    """Each key's path and the type of its value, with a list's elements taken together."""
    if path.rpartition(".")[2] in OPEN_LISTS:
        return {f"{path}: {type(value).__name__}"}
    if isinstance(value, list):
        return {key for element in value for key in keys_of(element, path + "[]")}
    if not isinstance(value, dict):
        kind = "number" if type(value) in (int, float) else type(value).__name__
        return set() if value is None else {f"{path}: {kind}"}
    if path.rpartition(".")[2] in MAPS:
        return {f"{path}: map"}
    return {key for name, member in value.items() for key in keys_of(member, f"{path}.{name}")}


def words_of_schema(schema):
    """The keys that files may have, and the words that they may choose from."""
    children = schema.values() if isinstance(schema, dict) else schema
    words = set()
    if isinstance(schema, dict):
        words = {*schema.get("properties", ()), *map(str, schema.get("enum", ()))}
    nested = (child for child in children if isinstance(child, dict | list))
    return words.union(*map(words_of_schema, nested))


def with_keys_of(then, now):
    """`now`, less the members that were added since `then`, at any depth."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: with_keys_of(member, now.get(key)) for key, member in then.items()}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(with_keys_of, then, now))
    return now


def facts_of(value):
    """The value without its estimates and wording."""
    if isinstance(value, list):
        return list(map(facts_of, value))
    if not isinstance(value, dict):
        return value
    held = (key for key in value if key not in WORDING and not ESTIMATES.search(key))
    return {key: facts_of(value[key]) for key in held}


class FrozenTest(unittest.TestCase):
    def each_release(self):
        self.assertTrue(RELEASES)
        return RELEASES

    def test_scenarios_open_and_keep_their_answers(self):
        for release in self.each_release():
            run = podsim(release, "run", "--json", "scenarios")
            stored = lines_of((release / "results.jsonl").read_text())
            status = 0 if all(line["passed"] for line in stored) else 1
            self.assertEqual(run.returncode, status, run.stderr)
            for then, now in zip(stored, lines_of(run.stdout), strict=True):
                self.assertEqual(keys_of(then) - keys_of(now), set(), then["name"])
                facts = facts_of(then)
                self.assertEqual(with_keys_of(facts, now), facts, then["name"])

    def test_topologies_open_whole(self):
        for release in self.each_release():
            for path in (release / "machines").iterdir():
                then = json.loads(path.read_text())
                now = json.loads(podsim(release, "topology", path, "--json").stdout)
                self.assertEqual(with_keys_of(then, now), then, path.name)

    def test_results_open_as_a_baseline_and_as_shards(self):
        for release in self.each_release():
            stored = lines_of((release / "results.jsonl").read_text())
            run = podsim(release, "run", "scenarios", "--baseline", "results.jsonl")
            self.assertIn(f"baseline: {len(stored)} compared, 0 new, 0 not run", run.stdout)
            merged = podsim(release, "merge", "--json", "shards")
            self.assertEqual(merged.returncode, 1, merged.stderr)
            then = lines_of((release / "merged.jsonl").read_text())
            for old, new in zip(then, lines_of(merged.stdout), strict=True):
                self.assertEqual({key: new.get(key) for key in old}, old)

    def test_flags_and_keys_stay(self):
        for release in self.each_release():
            for line in (release / "flags.txt").read_text().splitlines():
                command, *flags = line.split()
                options = re.findall(r"(?m)^ +-\S+", podsim(release, command, "--help").stdout)
                present = re.findall(r"-[-\w]+", " ".join(options))
                self.assertEqual(set(flags) - set(present), set(), command)
            then = words_of_schema(json.loads((release / "schema.json").read_text()))
            now = words_of_schema(json.loads(podsim(release, "schema").stdout))
            self.assertEqual(then - now, set())


if __name__ == "__main__":
    unittest.main()
