import json

PASSING = {"name": "passes", "topology": "gpu-2", "steps": [{"do": "mesh", "shape": [2]}]}
FAILING = PASSING | {
    "name": "fails",
    "steps": [{"do": "mesh", "shape": [2], "expect": {"device_ids": []}}],
}


def test_scenario_files_are_tests(pytester):
    known = FAILING | {"name": "known", "expected_failure": "not yet"}
    pytester.makefile(".json", cases=json.dumps([PASSING, FAILING, known]), other='{"steps": 3}')
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1, xfailed=1)
    result.stdout.fnmatch_lines(["*cases.json:1*device_ids*"])


def test_a_broken_scenario_is_an_error(pytester):
    pytester.makefile(".json", broken=json.dumps(PASSING)[:-1])
    pytester.runpytest_subprocess().assert_outcomes(errors=1)


def test_seeds_sweep_a_test_and_the_variable_picks_one(pytester, monkeypatch):
    pytester.makepyfile("""
        import pytest

        @pytest.mark.podsim(seeds=5)
        def test_it(podsim_seed):
            assert podsim_seed != 3
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["FAILED*seed=3*"])
    monkeypatch.setenv("PODSIM_SEED", "3")
    pytester.runpytest_subprocess().assert_outcomes(failed=1)
