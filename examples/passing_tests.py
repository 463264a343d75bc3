"""Evolve a function against its unit tests, with the tests as the judge.

    python examples/passing_tests.py

The model is INHERIT_MAS_MODEL, or else the embedded one. This runs code that a model wrote, with your rights:
use a container if that matters.
"""

import re
import subprocess
import sys

from inherit_mas import evolve

TASK = """Write a Python function `duration(text)` that returns the seconds in a text such as "1h30m" or "45s", \
and raises ValueError for a text that is no duration. Give the code alone."""

TESTS = [
    'assert duration("45s") == 45',
    'assert duration("1h30m") == 5400',
    'assert duration("2d") == 172800',
    'assert duration(" 1H 5S ") == 3605',
    'import unittest; unittest.TestCase().assertRaises(ValueError, duration, "soon")',
]


def run_tests(code: str) -> tuple[float, str]:
    """The share of the tests that pass, and what the others said. The editor reads that."""
    code = re.sub(r"^```\w*$", "", code, flags=re.MULTILINE)
    failures = [f"{test}\n  {why}" for test in TESTS if (why := failure(code, test))]
    return 1 - len(failures) / len(TESTS), "\n".join(["These tests fail:", *failures] if failures else [])


def failure(code: str, test: str) -> str | None:
    try:
        ran = subprocess.run(
            [sys.executable, "-I", "-S", "-"], input=f"{code}\n{test}", capture_output=True, text=True, timeout=5
        )
    except subprocess.TimeoutExpired:
        return "it did not end in 5 s"
    return (ran.stderr.strip().rpartition("\n")[2] or "it exited") if ran.returncode else None


if __name__ == "__main__":
    result = evolve(TASK, judge=run_tests, candidates=4)
    for candidate in result.lineage:
        print(f"Round {candidate['round']}, {candidate['origin']}: {candidate['score']}")
    print(result.output)
