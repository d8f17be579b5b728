"""No command loses a file, and no check passes unchecked. usage: safety_test.py PODSIM"""

import gzip
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PODSIM = str(Path(sys.argv.pop(1)).resolve())
EXAMPLES = Path(__file__).resolve().parents[2] / "scenarios"
COMPUTE = {"do": "run", "programs": {"*": [{"op": "compute", "time": "1ms"}]}}
HANG = {"do": "run", "programs": {"0": [{"op": "barrier"}]}}
DEVICES = {"do": "devices"}


def scenario(step, **keys):
    return {"topology": "gpu-2", "steps": [step], **keys}


PASSING = scenario({**COMPUTE, "expect": {"time_ns": 1000000}})
FAILING = scenario({**COMPUTE, "expect": {"time_ns": {"$lt": "1us"}}})


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        return path

    def podsim(self, command, status, **options):
        words = [PODSIM, *shlex.split(command)]
        run = subprocess.run(words, cwd=self.folder, capture_output=True, timeout=60, **options)
        output = (run.stdout + run.stderr).decode()
        self.assertEqual(run.returncode, status, f"{command}\n{output}")
        return output

    def snapshot(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


class OutputsTest(InFolder):
    WRITERS = (
        "run ok.json --trace {}",
        "run ok.json --html {}",
        "run ok.json --junit {}",
        "topology gpu-2 --svg {}",
        "shrink bad.json --out {}",
        "calibrate timings.txt --topology dgx-a100 --quiet --out {}",
    )

    def setUp(self):
        super().setUp()
        self.write("ok.json", PASSING)
        self.write("bad.json", FAILING)
        self.write("timings.txt", (EXAMPLES / "machines/timings.txt").read_text())

    def assert_refused(self, command, why):
        before = self.snapshot()
        self.assertIn(why, self.podsim(command, 2))
        self.assertEqual(self.snapshot(), before, command)

    def test_an_output_replaces_only_an_empty_file_or_its_own_kind(self):
        others = [
            self.write("scenario.json", PASSING),
            self.write("their_trace.json", '{"traceEvents":[{"pid":7}]}'),
            self.write("page.html", "<!doctype html><title>mine</title>"),
            self.write("logo.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>'),
        ]
        outputs = [self.write(f"output{i}", "") for i in range(len(self.WRITERS))]
        for writer, output in zip(self.WRITERS, outputs, strict=True):
            for _ in range(2):
                self.podsim(writer.format(output), 0)
        for writer, own in zip(self.WRITERS, outputs, strict=True):
            for other in {*others, *outputs} - {own}:
                self.assert_refused(writer.format(other), "something other than")

    def test_a_shrunk_scenario_that_was_edited_is_the_users(self):
        self.podsim("shrink bad.json --out small.json", 0)
        self.podsim("run small.json", 1)
        small = self.folder / "small.json"
        small.write_text(small.read_text().replace("1us", "2us"))
        self.assert_refused("shrink bad.json --out small.json", "something other than")

    def test_an_output_is_never_an_input(self):
        self.podsim("shrink bad.json --out small.json", 0)
        self.podsim("calibrate timings.txt --topology dgx-a100 --out fit.json", 0)
        self.write("shards/0.jsonl", "")
        (self.folder / "link").symlink_to("small.json")
        for command in (
            "run --trace ok.json ok.json",
            "run --trace new.json new.json",
            "shrink link --out small.json",
            "shrink . --out small.json",
            "merge shards --junit shards/0.jsonl",
            "calibrate timings.txt --topology fit.json --out ./fit.json",
            """calibrate timings.txt --topology '{"file": "fit.json"}' --out fit.json""",
        ):
            self.assert_refused(command, "the command reads it")

    def test_two_outputs_never_share_a_file(self):
        self.assert_refused("run ok.json --junit new --html ./new", "writes it too")
        self.podsim("run ok.json --junit /dev/null --html /dev/null", 0)

    def test_fuzzing_replaces_no_file_of_the_users(self):
        self.write("found/fuzz-0-3.json", PASSING)
        self.assert_refused("fuzz --backend false --count 5 --out found", "something other than")
        self.assert_refused("fuzz --backend false --out ok.json", "needs a folder")

    def test_an_output_goes_through_a_dangling_link(self):
        for i, writer in enumerate(self.WRITERS):
            link = self.folder / f"link{i}"
            link.symlink_to(f"target{i}")
            self.assert_refused(f"run ok.json --junit {link} --html target{i}", "writes it too")
            self.podsim(writer.format(link), 0)
            self.assertTrue(link.is_symlink())
            self.assertGreater((self.folder / f"target{i}").stat().st_size, 0)
        (self.folder / "astray").symlink_to("missing/target")
        self.assert_refused("run ok.json --junit astray", "its folder does not exist")

    def test_a_trace_may_lie_among_the_scenarios(self):
        self.write("suite/ok.json", PASSING)
        for _ in range(2):
            self.podsim("run suite --trace suite/trace.json", 0)


class UpdateTest(InFolder):
    def expect_of(self, path):
        return json.loads(path.read_text())["steps"][0]["expect"]

    def test_it_says_what_it_changed(self):
        self.write("a.json", FAILING)
        change = 'steps[0].expect.time_ns: {"$lt":"1us"} -> {"$ge":950000,"$le":1050000}'
        self.assertIn(change, self.podsim("run --update --quiet a.json", 0))

    def test_a_nanosecond_breaks_nothing_that_it_wrote(self):
        path = self.write("a.json", scenario(COMPUTE))
        self.podsim("run --update a.json", 0)
        self.assertNotIn("trace_hash", self.expect_of(path))
        written = path.read_text()
        path.write_text(written.replace('"1ms"', '"1000001ns"'))
        self.podsim("run a.json", 0)
        path.write_text(written.replace('"1ms"', '"1.1ms"'))
        self.podsim("run a.json", 1)

    def test_an_answer_becomes_an_error_only_on_request(self):
        path = self.write("a.json", scenario({**HANG, "expect": {"time_ns": {"$lt": "1ms"}}}))
        self.assertIn("--accept-errors", self.podsim("run --update a.json", 1))
        self.assertNotIn("error", self.expect_of(path))
        self.podsim("run --update --accept-errors a.json", 0)
        self.assertEqual(self.expect_of(path)["error"]["reason"], "deadlock")

    def assert_left_alone(self, contents, command, why):
        path = self.write("a.json", contents)
        self.assertIn(why, self.podsim(f"{command} a.json", 1))
        self.assertEqual(json.loads(path.read_text()), contents)

    def test_a_failed_run_or_another_error_is_written_only_on_request(self):
        typo = {"do": "run", "programs": {"*": [{"op": "wait", "name": "typo"}]}}
        for step in (
            HANG,
            {**HANG, "expect": {}},
            {**HANG, "expect": {"error": {"reason": "out_of_memory"}}},
            {**HANG, "expect": {"error": {"code": "UNAVAILABLE"}}},
            {**typo, "expect": {"error": {"reason": "deadlock", "devices": [1]}}},
        ):
            self.assert_left_alone(scenario(step), "run --update", "--accept-errors")
            self.podsim("run --update --accept-errors a.json", 0)
            self.podsim("run a.json", 0)

    def test_a_refused_question_is_written_without_a_flag(self):
        path = self.write("a.json", scenario({"do": "mesh", "shape": [3]}))
        self.podsim("run --update a.json", 0)
        self.assertEqual(self.expect_of(path)["error"]["reason"], "invalid_mesh")

    def test_a_recording_turns_an_answer_into_an_error_only_on_request(self):
        backend = "--backend " + shlex.quote(shlex.join([PODSIM, "serve"]))
        for command in (f"record {backend}", f"validate --update {backend}"):
            for expect in ({"time_ns": {"$lt": "30ms"}}, {"error": {"code": "UNAVAILABLE"}}):
                contents = scenario({**HANG, "expect": expect})
                self.assert_left_alone(contents, command, "--accept-errors")
                self.podsim(f"{command} --accept-errors a.json", 0)
                self.podsim("run a.json", 0)
            path = self.write("a.json", scenario(HANG))
            self.podsim(f"{command} a.json", 0)
            self.assertIn("error", self.expect_of(path))

    def test_it_deletes_no_check_that_it_cannot_meet(self):
        shapes = {
            "do": "collective",
            "op": "all_reduce",
            "inputs": [{"dtype": "f32", "shape": [1]}] * 2,
        }
        for step, key in (
            ({**COMPUTE, "expect": {"time_sn": {"$lt": 1}, "max_memory": 0}}, "time_sn"),
            ({**shapes, "expect": {"outputs": {"$all": {"values": [3]}}}}, "values"),
            ({**shapes, "expect": {"outputs": {"$contains": {"values": [3]}}}}, "values"),
            ({**shapes, "expect": {"outputs": [{"values": [3]}]}}, "values"),
        ):
            self.assert_left_alone(
                scenario(step), "run --update --accept-errors", f".{key}. Correct"
            )
        first = {**COMPUTE, "name": "a", "expect": {"max_memory": 0}}
        earlier = {"$from": "a.time_ns"}
        for expect in (
            {"time_ns": {"$lt": earlier}},
            {"time_ns": {"$le": earlier, "$lt": 5}},
            {"max_memory": earlier},
        ):
            contents = scenario(first, steps=[first, {**COMPUTE, "expect": expect}])
            self.assert_left_alone(contents, "run --update", "has a reference")

    def test_two_names_of_one_file_are_updated_once(self):
        path = self.write("a.json", FAILING)
        (self.folder / "b.json").hardlink_to(path)
        self.assertIn("1 updated", self.podsim("run --update a.json b.json", 0))
        self.podsim("run a.json b.json", 0)

    def test_a_read_only_file_stays(self):
        path = self.write("a.json", FAILING)
        path.chmod(0o444)
        self.assertIn("read-only", self.podsim("run --update a.json", 2))
        self.assertEqual(json.loads(path.read_text()), FAILING)

    def test_the_owner_the_mode_and_hard_links_survive(self):
        for has_link in (False, True):
            path = self.write(f"{has_link}.json", FAILING)
            path.chmod(0o640)
            if os.geteuid() == 0:
                os.chown(path, 1234, 5678)
            if has_link:
                (self.folder / "twin").hardlink_to(path)
            before = path.stat()
            self.podsim(f"run --update {path}", 0)
            for key in ("st_uid", "st_gid", "st_mode", "st_nlink"):
                self.assertEqual(getattr(path.stat(), key), getattr(before, key))
            self.assertIn("$ge", self.expect_of(path)["time_ns"])


class ChecksTest(InFolder):
    def test_a_folder_hides_no_scenario(self):
        self.write("suite/ok.json", PASSING)
        self.write("suite/commented.jsonc", "// why\n" + json.dumps(FAILING))
        self.write("elsewhere/bad.json", FAILING)
        (self.folder / "suite/linked").symlink_to("../elsewhere")
        (self.folder / "elsewhere/back").symlink_to("../suite")
        packed = gzip.compress(json.dumps(FAILING).encode())
        (self.folder / "suite/packed.jsonl.gz").write_bytes(packed)
        self.assertIn("1 passed, 3 failed", self.podsim("run suite", 1))

    def test_what_is_almost_a_scenario_is_reported(self):
        self.write("suite/ok.json", PASSING)
        for contents in ({"hosts": 2, "step": [DEVICES]}, [{"do": "collective", "op": "barrier"}]):
            self.write("suite/other.json", contents)
            self.assertIn("other.json", self.podsim("run suite", 2))
        self.write("suite/other.json", {"preset": "gpu-2"})
        self.podsim("run suite", 0)
        os.mkfifo(self.folder / "suite/pipe.json")
        self.assertIn("pipe.json", self.podsim("run suite", 2))

    def test_a_check_that_could_not_fail_is_bad_input(self):
        for contents in (
            scenario({**COMPUTE, "expect": {"time_ns": {"$lt": "1GiB"}}}),
            scenario({**COMPUTE, "expect": {"peak_memory": {"$all": {"$lt": "1s"}}}}),
            scenario({**DEVICES, "expect": {"ids": [None, {"$lt": "1ms"}, 1]}}),
            scenario({**DEVICES, "expect": {"devices": {"$all": {"$contains": ""}}}}),
            scenario({**COMPUTE, "expect": None}),
            {"steps": []},
            scenario({"do": "run", "programs": {}}),
            scenario({**COMPUTE, "expect": {"tme_ns": 1}}, expected_failure="a bug"),
            {**FAILING, "expected_failure": " "},
            scenario(DEVICES, topology={"hosts": [{"count": None, "devices": [{"type": "GPU"}]}]}),
            scenario(DEVICES, topology={"preset": "dgx-h100", "hosts": None}),
        ):
            self.write("a.json", contents)
            self.assertIn("a.json:1:", self.podsim("run a.json", 2))

    def test_each_named_path_must_hold_a_scenario(self):
        self.write("ok.json", PASSING)
        self.write("list.json", [])
        self.write("lines.jsonl", "\n")
        (self.folder / "folder").mkdir()
        for name in ("list.json", "lines.jsonl", "folder"):
            self.assertIn(f"{name}: found no scenario", self.podsim(f"run ok.json {name}", 2))

    def test_an_empty_pattern_is_warned_of(self):
        for step, is_warned in (
            ({**HANG, "expect": {"error": {}}}, True),
            ({**COMPUTE, "expect": {"peak_memory": {}}}, True),
            ({**COMPUTE, "expect": {}}, False),
        ):
            self.write("a.json", scenario(step))
            self.assertEqual("matches any object" in self.podsim("run a.json", 0), is_warned)

    def test_each_op_of_a_scope_must_exist(self):
        node = {"name": "a", "op": "MyOp", "kernels": ["CPU"]}
        self.write("a.json", scenario({"do": "place"}, graph=[node]))
        backend = "--backend " + shlex.quote(shlex.join([PODSIM, "serve"]))
        for command in (f"validate {backend} a.json", "fuzz --print"):
            self.assertIn("'all_reduce'?", self.podsim(f"{command} --ops Const,all_redcue", 2))
        self.podsim(f"validate {backend} a.json --ops MyOp,barrier,send", 0)

    def test_a_baseline_sees_changed_values(self):
        def write_sum(value):
            inputs = [{"dtype": "f32", "shape": [1], "values": [value]}] * 2
            self.write(
                "a.json", scenario({"do": "collective", "op": "all_reduce", "inputs": inputs})
            )

        write_sum(1)
        self.write("base", self.podsim("run --json a.json", 0))
        self.podsim("run a.json --baseline base", 0)
        write_sum(2)
        self.assertIn(
            "outputs[0].values[0] has changed", self.podsim("run a.json --baseline base", 1)
        )

    def test_a_memory_fraction_needs_a_gpu(self):
        command = f"hlo {EXAMPLES}/hlo/matmul.hlo --memory-fraction 0.5 --topology tpu-v5e-8"
        self.assertIn("there is no GPU", self.podsim(command, 2))
        self.assertIn("--memory-fraction gives", self.podsim(f"{command} dgx-a100", 0))

    def test_all_needs_an_element(self):
        step = {**DEVICES, "match": "TPU:0", "expect": {"devices": {"$all": {"$contains": "TPU"}}}}
        self.write("a.json", scenario(step))
        self.podsim("run a.json", 1)

    def test_each_case_and_filter_must_find_a_scenario(self):
        self.write("a.json", {**PASSING, "name": "known"})
        self.assertIn("--case 'knwon'", self.podsim("run a.json --case known --case knwon", 2))
        self.assertIn("--filter 'x'", self.podsim("run a.json --filter kno --filter x", 2))

    def test_a_reply_that_is_no_answer_is_not_recorded(self):
        path = self.write(
            "a.json", scenario({"do": "shard", "shape": [4], "sharding": "{replicated}"})
        )
        before = path.read_text()
        for answer in (
            {"tiles": [{}, {}]},
            {"tiles": 5},
            {"tiles": None},
            {"tiles": [{"offset": "0", "shape": [4]}] * 2},
            {"error": {"code": "OK"}},
        ):
            reply = json.dumps({"answers": [answer]})
            self.write("backend.sh", f"while read -r line; do echo '{reply}'; done")
            self.assertIn(
                "is not recorded", self.podsim("record --backend 'sh backend.sh' a.json", 1)
            )
            self.assertEqual(path.read_text(), before)

    def test_a_pattern_keeps_lookahead_and_has_a_limit(self):
        for pattern, status in (
            ("job:(?=a{9})", 0),
            ("a.*z", 1),
            ("(a|aa)+[yz]", 2),
            ("a+[yz]", 2),
        ):
            expect = {"canonical": {"$matches": pattern}}
            step = {"do": "device_name", "name": "/job:" + "a" * 20000, "expect": expect}
            self.write("a.json", scenario(step))
            self.podsim("run a.json", status)


class NamesTest(InFolder):
    def test_control_characters_stay_text_and_the_replay_still_works(self):
        name = "a\x1b[2J\x9b1m\r\u202e\u2066'b"
        self.write("a.json", {**FAILING, "name": name})
        for flags, status in (("", 1), ("--list", 0), ("--json", 1)):
            output = self.podsim(f"run a.json {flags}", status)
            self.assertEqual(set(output) & set("\x1b\x9b\r\u202e\u2066"), set())
        self.assertEqual(json.loads(output.splitlines()[0])["name"], name)
        replay = output.partition("replay: ")[2]
        again = subprocess.run(replay, shell=True, cwd=self.folder, capture_output=True, text=True)
        self.assertIn("0 passed, 1 failed", again.stdout)

    def test_junit_names_never_collide(self):
        self.write(
            "s/a.json", [{**PASSING, "name": name} for name in ("x", "x", "x #2", "x\x01#2")]
        )
        self.write("s/a.jsonl", {**PASSING, "name": "x"})
        self.podsim("run s s --junit report.xml", 0)
        cases = ElementTree.parse(self.folder / "report.xml").iter("testcase")
        self.assertEqual(len({(case.get("classname"), case.get("name")) for case in cases}), 10)


class PackedFilesTest(InFolder):
    def test_a_gzipped_dump_gives_the_same_answer(self):
        packed = gzip.compress((EXAMPLES / "hlo/matmul.hlo").read_bytes())
        (self.folder / "m.hlo.gz").write_bytes(packed)
        shutil.copy(EXAMPLES / "hlo/matmul.hlo", self.folder / "m.hlo")
        answers = [self.podsim(f"hlo {name} --topology cpu-8", 0) for name in ("m.hlo", "m.hlo.gz")]
        self.assertEqual(*answers)
        (self.folder / "m.hlo.gz").write_bytes(packed[:-20])
        self.assertIn("cut short", self.podsim("hlo m.hlo.gz --topology cpu-8", 2))


if __name__ == "__main__":
    unittest.main()
