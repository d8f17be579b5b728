"""podsim for pytest: scenario files are tests, `fake_pod` gives JAX a pod, and `run_ranks` PyTorch.

@pytest.mark.podsim(topology="tpu-v5p-16", seeds=20)
def test_a_step_is_fast(fake_pod):
    train_step()
    assert fake_pod.time_ns < 2e6
"""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import podsim
from podsim import _native

DEFAULT_TOPOLOGY = "tpu-v5p-16"
SEED_VARIABLE = "PODSIM_SEED"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("podsim")
    group.addoption(
        "--podsim-topology", help="Replace the topology of every fake pod and scenario."
    )
    group.addoption(
        "--podsim-seeds", type=int, help="Sweep every fake pod and scenario over so many seeds."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "podsim(topology, seeds, ...): the fake pod of a test; see podsim.FakePod."
    )


def keywords_of(node: pytest.Item) -> dict[str, Any]:
    """Of its markers. A function's own replace those of its class and module."""
    keywords: dict[str, Any] = {}
    for marker in reversed(list(node.iter_markers("podsim"))):
        keywords |= dict(zip(["topology"], marker.args, strict=False)) | dict(marker.kwargs)
    return keywords


def chosen_seed() -> int | None:
    return int(os.environ[SEED_VARIABLE]) if os.environ.get(SEED_VARIABLE) else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "podsim_seed" not in metafunc.fixturenames:
        return
    count = metafunc.config.getoption("podsim_seeds") or keywords_of(metafunc.definition).get(
        "seeds"
    )
    if count and chosen_seed() is None:
        metafunc.parametrize("podsim_seed", range(count), ids="seed={}".format, indirect=True)


@pytest.fixture
def podsim_seed(request: pytest.FixtureRequest) -> int:
    """The seed of this run of the test. PODSIM_SEED picks one."""
    seed = chosen_seed()
    if seed is not None:
        return seed
    return int(getattr(request, "param", keywords_of(request.node).get("seed", 0)))


@pytest.fixture
def fake_pod(request: pytest.FixtureRequest, podsim_seed: int) -> Iterator[podsim.FakePod]:
    """A new pod, which JAX sees for the length of the test."""
    keywords: dict[str, Any] = {"topology": DEFAULT_TOPOLOGY}
    keywords |= keywords_of(request.node) | {"seed": podsim_seed}
    keywords.pop("seeds", None)
    keywords["topology"] = request.config.getoption("podsim_topology") or keywords["topology"]
    with podsim.FakePod(**keywords) as pod:
        yield pod


@pytest.fixture
def run_ranks(
    request: pytest.FixtureRequest, podsim_seed: int
) -> Callable[..., podsim.RanksResult]:
    """podsim.run_ranks, with the test's seed and the keywords of its marker."""
    keywords = keywords_of(request.node) | {"seed": podsim_seed}
    keywords.pop("seeds", None)
    if topology := request.config.getoption("podsim_topology"):
        keywords["topology"] = topology
    return functools.partial(podsim.run_ranks, **keywords)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "ScenarioFile | None":
    if file_path.suffix.lower() not in (".json", ".jsonc", ".jsonl"):
        return None
    # Other JSON in a project is none of podsim's business.
    contents = file_path.read_bytes().replace(b"\0", b"")
    if b'"steps"' not in contents or b'"do"' not in contents:
        return None
    collected: ScenarioFile = ScenarioFile.from_parent(parent, path=file_path)
    return collected


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            scenarios = podsim.Scenario.load(self.path)
        except podsim.BadInput as error:
            raise self.CollectError(_native.printable(str(error))) from None
        for scenario in scenarios:
            yield ScenarioItem.from_parent(
                self, name=_native.printable(scenario.name), scenario=scenario
            )


class ScenarioItem(pytest.Item):
    def __init__(self, *, scenario: podsim.Scenario, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.scenario = scenario
        self.extra_keyword_matches.update(scenario.tags)

    def runtest(self) -> None:
        seed = chosen_seed()
        seeds = self.config.getoption("podsim_seeds") if seed is None else None
        try:
            result = self.scenario.run(
                seed=seed, seeds=seeds, topology=self.config.getoption("podsim_topology")
            )
        except podsim.BadInput as error:
            raise pytest.fail.Exception(_native.printable(str(error)), pytrace=False) from None
        if not result.passed:
            pytest.fail(_native.printable(result.failures), pytrace=False)
        if result.expected_failure is not None:
            pytest.xfail(_native.printable(result.expected_failure))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
