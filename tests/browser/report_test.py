"""Tests the reports as their readers meet them: report_test.py PATH_TO_PODSIM [TEST...]"""

import importlib.util
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import report_suites as suites
from report_suites import COMMENT, GPU, MARKUP, SHELL

SKIPPED = 77
if not (
    importlib.util.find_spec("selenium")
    and shutil.which("chromium")
    and shutil.which("chromedriver")
):
    print("skipped: this needs selenium, chromium and chromedriver")
    sys.exit(SKIPPED)

from browser import Browser  # noqa: E402
from selenium.webdriver import ActionChains, Keys  # noqa: E402

PODSIM: str
FOLDER: Path
browser: Browser


def setUpModule() -> None:
    global FOLDER, browser
    FOLDER = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    browser = Browser(FOLDER / "profile")
    unittest.addModuleCleanup(browser.driver.quit)


def podsim(*arguments: str | Path, status: int = 0) -> str:
    ended = subprocess.run([PODSIM, *arguments], capture_output=True, text=True, cwd=FOLDER)
    if ended.returncode != status:
        raise AssertionError(
            f"status {ended.returncode}, not {status}:\n{ended.stdout}{ended.stderr}"
        )
    return ended.stdout


def write_suite(name: str, scenarios: list[suites.Scenario]) -> Path:
    path = FOLDER / f"{name}.jsonl"
    path.write_text("".join(json.dumps(scenario) + "\n" for scenario in scenarios))
    return path


def report_of(name: str, scenarios: list[suites.Scenario], status: int) -> Path:
    page = FOLDER / f"{name}.html"
    podsim("run", write_suite(name, scenarios), "--html", page, status=status)
    return page


class PageTest(unittest.TestCase):
    page: Path
    scenarios = suites.EVERYDAY

    def tearDown(self) -> None:
        self.assertEqual(browser.take_complaints(), [])

    def open_case(self, name: str, view: str = "") -> None:
        number = 1 + [scenario["name"] for scenario in self.scenarios].index(name)
        browser.open(self.page, f"case={number}&step=0&view={view}")

    def device_colours(self) -> list[str]:
        return browser.each(".device:not(.idle)", "element.getAttribute('fill')")


class EverydayTest(PageTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.page = report_of("everyday", cls.scenarios, status=2)

    def test_failures_come_first(self) -> None:
        browser.open(self.page)
        self.assertEqual(
            browser.texts("#cases .name")[:5],
            ["misplaced read", "ring of sends", "sweep", "typo", "known bug"],
        )
        browser.press("5 passed")
        self.assertEqual(browser.texts("#cases .mark"), ["✓"] * 5)

    def test_search_and_click_through_to_a_failure(self) -> None:
        browser.open(self.page)
        browser.find("#search").send_keys("READ place")
        self.assertEqual(browser.texts("#cases .name"), ["misplaced read"])
        browser.find("#cases a").click()
        browser.wait_for_heading("misplaced read")
        self.assertTrue(browser.driver.current_url.endswith("#case=2"))
        self.assertEqual(
            browser.texts(".differences td"), ["devices.read", f'"{GPU}0"', f'"{GPU}1"']
        )
        replay = shlex.split(browser.text(".replay pre"))
        self.assertIn("0 passed, 1 failed", podsim(*replay[1:], status=1))

    def test_the_keyboard_reaches_a_case_by_its_tag(self) -> None:
        browser.open(self.page)
        ActionChains(browser.driver).send_keys("/timing", Keys.DOWN, Keys.ENTER).perform()
        browser.wait_for_heading("straggler")
        self.assertEqual(browser.texts("[aria-current] .name"), ["straggler"])

    def test_the_graph_gives_a_nodes_reason(self) -> None:
        self.open_case("misplaced read", "graph")
        self.assertEqual(browser.texts(".node:has(.wrong) title"), ["read"])
        self.assertEqual(len(browser.texts(".wire.crossing")), 1)
        self.assertIn("'v'", browser.text(".reason"))
        browser.find(".node:last-of-type").click()
        self.assertRegex(browser.text(".reason"), r"(?s)log.*CPU:0")

    def test_the_timeline_zooms_and_walks_the_critical_path(self) -> None:
        self.open_case("straggler", "timeline")

        def shown() -> tuple[str, list[str]]:
            return browser.text(".range"), browser.each("canvas.rows", "element.toDataURL()")

        whole = shown()
        self.assertRegex(whole[0], r"^0 ns to 3\.\d+ ms$")
        browser.press("Zoom in")
        zoomed = shown()
        self.assertRegex(zoomed[0], r"^[\d.]+ µs to 2\.\d+ ms$")
        self.assertNotEqual(zoomed[1], whole[1])
        canvas = browser.find("canvas.rows")
        ActionChains(browser.driver).drag_and_drop_by_offset(canvas, -100, 0).perform()
        self.assertNotIn(shown()[0], [whole[0], zoomed[0]])
        canvas.send_keys("-")
        self.assertEqual(shown()[0], whole[0])
        browser.press("Next critical op")
        self.assertRegex(browser.text(".readout"), "compute.*GPU:2.*takes 3 ms.*critical path")

    def test_a_cut_timeline_says_so(self) -> None:
        self.open_case("long run", "timeline")
        self.assertIn("cut after its first 20,000 ops", browser.text(".note"))

    def test_a_deadlock_shows_its_cycle(self) -> None:
        self.open_case("ring of sends")
        self.assertEqual(len(browser.texts(".deadlock .cycle")), 3)
        self.assertEqual(browser.texts(".view td:first-child"), ["GPU:0", "GPU:1", "GPU:2"])
        self.assertEqual(browser.texts(".view td:last-child"), ["GPU:1", "GPU:2", "GPU:0"])

    def test_tiles_and_the_topology_by_shard_and_replica(self) -> None:
        self.open_case("tiles")
        self.assertEqual(browser.texts(".tiles .on-colour"), ["0-1", "2-3"])
        browser.press("Topology")
        first, _, second, _ = self.device_colours()
        self.assertNotEqual(first, second)
        self.assertEqual(self.device_colours(), [first, first, second, second])
        browser.choose("replica")
        self.assertEqual(self.device_colours(), [first, second, first, second])

    def test_the_topology_by_load(self) -> None:
        self.open_case("straggler", "topology")
        usual, _, slow, _ = self.device_colours()
        self.assertNotEqual(usual, slow)
        self.assertEqual(browser.texts(".legend > span"), ["1 ms", "3 ms"])

    def test_a_sweep_draws_its_first_failing_seed(self) -> None:
        self.open_case("sweep")
        self.assertRegex(browser.text(".sweep p"), r"^20 seeds, \d+ failed")
        seed = browser.text(".sweep pre").partition(":")[0]
        self.assertIn(f"--{seed}", browser.text(".replay pre"))
        self.assertIn(f"the run with {seed}.", browser.text(".note"))

    def test_bad_input_and_expected_failures_say_why(self) -> None:
        self.open_case("typo")
        self.assertIn("Did you mean 'soft_placement'?", browser.text(".problem"))
        self.open_case("long integer", "answer")
        self.assertIn("Expected to fail: no id is so high", browser.text("main p"))
        self.assertIn(str(2**53 + 1), browser.texts(".columns pre")[0])

    def test_the_bytes_do_not_depend_on_the_threads(self) -> None:
        again = FOLDER / "again.html"
        podsim("run", FOLDER / "everyday.jsonl", "--jobs", "3", "--html", again, status=2)
        self.assertEqual(again.read_bytes(), self.page.read_bytes())


class MergeTest(PageTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.scenarios = [one for one in suites.EVERYDAY if one["name"] != "typo"]
        lines = FOLDER / "shard.out"
        suite = write_suite("merged", cls.scenarios)
        results = podsim("run", suite, "--json", "--shard", "0/1", status=1)
        # The page must not depend on the words of a message.
        lines.write_text(results.replace("a cycle of waiting", "other words"))
        cls.page = FOLDER / "merged.html"
        podsim("merge", lines, "--html", cls.page, status=1)

    def test_it_draws_what_the_answers_allow(self) -> None:
        self.open_case("misplaced read")
        self.assertEqual(browser.texts(".node:has(.wrong) title"), ["read"])
        self.open_case("ring of sends")
        self.assertEqual(len(browser.texts(".deadlock .cycle")), 3)
        self.open_case("replicas")
        self.assertEqual(len(set(self.device_colours())), 8)
        self.open_case("product")
        self.assertIn("only the answer's critical path", browser.text(".note"))


class ValidationTest(PageTest):
    def validate_against(self, answer: object) -> Path:
        line = json.dumps({"answers": [answer]})
        backend = FOLDER / "backend.py"
        backend.write_text(f"import sys\nfor _ in sys.stdin:\n    print({line!r}, flush=True)\n")
        suite = write_suite("validated", [suites.EVERYDAY[1]])
        page = FOLDER / "validated.html"
        command = shlex.join([sys.executable, str(backend)])
        podsim("validate", "--backend", command, suite, "--html", page, status=1)
        return page

    def test_comparing_nothing_is_a_problem_of_the_whole_run(self) -> None:
        browser.open(self.validate_against({"error": {"code": "UNIMPLEMENTED"}}))
        self.assertEqual(browser.texts(".problem"), ["nothing was compared"])
        self.assertIn("1 unsupported", browser.text("header"))

    def test_both_answers_stand_side_by_side(self) -> None:
        page = self.validate_against({"devices": dict.fromkeys(["v", "read", "log"], MARKUP)})
        browser.open(page)
        self.assertRegex(browser.text(".tally"), r"place +0 +1 +0")
        browser.open(page, "case=1")
        self.assertEqual(browser.texts(".step .badge"), ["differed"])
        self.assertEqual(browser.texts(".columns h3"), ["podsim", "Backend"])
        ours, theirs = map(json.loads, browser.texts(".columns pre"))
        self.assertEqual((ours["devices"]["v"], theirs["devices"]["v"]), (f"{GPU}1", MARKUP))


class HostileNamesTest(PageTest):
    scenarios = suites.HOSTILE

    def test_they_stay_text_in_the_page(self) -> None:
        self.page = report_of("hostile", self.scenarios, status=1)
        for name in [MARKUP, SHELL, COMMENT]:
            self.open_case(name, "graph")
            self.assertEqual(browser.texts("#cases .name"), [MARKUP, SHELL, COMMENT])
            self.assertEqual(browser.texts("main h2"), [name])
            self.assertEqual(browser.texts(".node title"), [name])
            browser.press("Topology")
            self.assertEqual(browser.texts(".switch text"), [MARKUP, SHELL])
            self.assertEqual(browser.texts("b"), [])
            self.assertEqual(len(browser.texts("script:not([type])")), 1)

    def test_they_stay_text_in_the_xml(self) -> None:
        xml = FOLDER / "hostile.xml"
        podsim("run", write_suite("hostile", self.scenarios), "--junit", xml, status=1)
        cases = list(ElementTree.parse(xml).iter("testcase"))
        self.assertEqual([case.get("name") for case in cases], [MARKUP, SHELL, COMMENT])
        self.assertEqual([[child.tag for child in case] for case in cases], [["failure"]] * 3)
        self.assertIn(MARKUP, cases[0].findtext("failure", ""))

    def test_they_stay_text_in_the_svg(self) -> None:
        machine, drawing = FOLDER / "machine.json", FOLDER / "machine.svg"
        machine.write_text(json.dumps(suites.HOSTILE_TOPOLOGY))
        podsim("topology", machine, "--svg", drawing)
        root = ElementTree.parse(drawing).getroot()
        self.assertLessEqual({MARKUP, SHELL}, set(root.itertext()))
        self.assertFalse({node.tag.rpartition("}")[2] for node in root.iter()} & {"b", "script"})


class ScaleTest(PageTest):
    def test_ten_thousand_scenarios(self) -> None:
        browser.open(report_of("many", suites.many(10000, failing=9876), status=1))
        names = browser.texts("#cases .name")
        self.assertEqual((names[0], len(names)), ("case 9876", 200))
        browser.press("Show more")
        self.assertEqual(len(browser.texts("#cases .name")), 400)
        browser.find("#search").send_keys("9999", Keys.ENTER)
        browser.wait_for_heading("case 9999")
        self.assertIn('"id": 1', browser.text(".columns pre"))

    def test_a_late_failure_is_drawn_after_the_budget_for_passes_is_spent(self) -> None:
        passing = suites.EVERYDAY[2]
        page = report_of("budget", [passing] * 101 + [suites.EVERYDAY[3]], status=1)
        browser.open(page, "case=101")
        self.assertIn("Left out, to keep the report small: timeline", browser.text(".note"))
        browser.open(page, "case=102")
        self.assertIn("send", browser.text(".deadlock"))

    def test_8960_devices(self) -> None:
        page = report_of("pod", [suites.POD], status=0)
        self.assertLess(page.stat().st_size, 8 << 20)
        browser.open(page, "case=1&step=0")
        self.assertIn("share a row", browser.text(".note"))
        browser.press("Topology")
        colours = self.device_colours()
        self.assertEqual((len(colours), len(set(colours))), (8960, 2))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    PODSIM = str(Path(sys.argv.pop(1)).resolve())
    unittest.main()
