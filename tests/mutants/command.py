"""Tests the mutants of the deciding code that changed since a commit. Fails if one survives without a reason."""

import argparse
import json
import re
import sys
import tomllib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build import PlainBuild, SwitchedBuild
from listing import Mutant, list_mutants
from trials import CAUGHT, TIMED_OUT, Test, Trials, list_tests

FOLDER = Path("target/mutants").resolve()
REASONS = Path("tests/mutants/reasons.toml")
UNCOMPILABLE, SURVIVES = "does not compile", "survives"
OUTCOMES = [UNCOMPILABLE, CAUGHT, TIMED_OUT, SURVIVES]


class Results:
    """What is known of each mutant. It is kept in a file, and holds until the mutant's function changes."""

    def __init__(self, path: Path, mutants: list[Mutant]) -> None:
        self.path = path
        lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        known = {(line["mutant"], line["version"]): line["outcome"] for line in lines}
        self.outcomes: dict[Mutant, str] = {
            mutant: outcome for mutant in mutants if (outcome := known.get((mutant.key, mutant.version)))
        }

    def record(self, mutant: Mutant, outcome: str, test: str | None = None) -> None:
        self.outcomes[mutant] = outcome
        line = {"mutant": mutant.key, "version": mutant.version, "outcome": outcome, "test": test}
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")


def run(mutants: list[Mutant], chosen: list[Mutant], test_names: str, jobs: int) -> dict[Mutant, str]:
    """The outcome of each chosen mutant. The build holds all of them, so another choice needs no new one."""
    results = Results(FOLDER / "results.jsonl", mutants)
    build = SwitchedBuild(FOLDER / "switched", mutants, jobs)
    build.uncompilable |= {mutant for mutant, outcome in results.outcomes.items() if outcome == UNCOMPILABLE}
    while dropped := build.drop_uncompilable():
        print(f"{len(dropped)} more mutants do not compile", file=sys.stderr)
        for mutant in dropped:
            results.record(mutant, UNCOMPILABLE)
    results.outcomes |= dict.fromkeys(build.uncompilable, UNCOMPILABLE)

    programs = build.test_programs()
    tests = [test for target, program in programs.items() for test in list_tests(target, program)]
    tests = [test for test in tests if re.search(test_names, test.name)]
    trials = Trials(build.tree, programs, build.sites, results.record)
    trials.alive = set(chosen) - results.outcomes.keys() - build.unswitchable
    reasons = read_reasons()
    trials.expected_to_survive = {mutant for mutant in chosen if mutant.key in reasons}
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(trials.measure, tests))
        tests.sort(key=lambda test: test.seconds)
        while due := [test for test in tests if trials.is_due(test)]:
            for number, (test, _) in enumerate(zip(due, pool.map(trials.challenge, due), strict=True), 1):
                progress = f"{number}/{len(due)} tests, {len(trials.alive)} mutants left"
                print(f"{progress}: {test.name} ({test.seconds:.2f} s)", file=sys.stderr)
        list(pool.map(trials.challenge_alone, tests))

    if unswitchable := [one for one in chosen if one in build.unswitchable and one not in results.outcomes]:
        run_in_own_builds(unswitchable, tests, build, results)
    return {mutant: results.outcomes.get(mutant, SURVIVES) for mutant in chosen}


def run_in_own_builds(
    mutants: list[Mutant], tests: list[Test], switched: SwitchedBuild, results: Results
) -> None:
    """Each mutant first meets the tests that reached its file in the `switched` build."""
    build = PlainBuild(FOLDER / "plain", switched.jobs)
    trials = Trials(build.tree, build.unmutated_programs(), [], results.record)
    sites = {test.name: test.sites for test in tests}
    with ThreadPoolExecutor(build.jobs) as pool:
        list(pool.map(trials.measure, tests))
    for mutant in mutants:
        print(f"in a build of its own: {mutant.key}", file=sys.stderr)
        if programs := build.mutated_programs(mutant):
            trials.programs = programs
            in_file = {site.number for site in switched.files[mutant.file].sites.values()}
            nearest_first = sorted(tests, key=lambda test: sites[test.name].isdisjoint(in_file))
            trials.challenge_built_in(mutant, nearest_first)
        else:
            results.record(mutant, UNCOMPILABLE)


def read_reasons() -> dict[str, str]:
    """The kind of reason for each mutant that may survive."""
    return {
        f"{file}: {name}": entry["kind"]
        for file, entries in tomllib.loads(REASONS.read_text()).items()
        for entry in entries
        for name in entry["mutants"]
    }


def print_counts(outcomes: dict[Mutant, str]) -> None:
    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for mutant, outcome in outcomes.items():
        rows["/".join(mutant.file.split("/")[:2])][outcome] += 1
    print("| Code | Mutants |", " | ".join(outcome.capitalize() for outcome in OUTCOMES), "|")
    for name, row in [*sorted(rows.items()), ("All", Counter(outcomes.values()))]:
        print(f"| {name} | {row.total():,} |", " | ".join(f"{row[outcome]:,}" for outcome in OUTCOMES), "|")


def report(outcomes: dict[Mutant, str], listed: list[Mutant]) -> bool:
    """Whether the survivors and the reasons match."""
    reasons = read_reasons()
    survivors = [mutant for mutant, outcome in outcomes.items() if outcome == SURVIVES]
    unexplained = [mutant for mutant in survivors if mutant.key not in reasons]
    # A mutant that only slows the code runs out of time on some runs and not on others.
    may_survive = {mutant.key for mutant in listed if outcomes.get(mutant, SURVIVES) in (SURVIVES, TIMED_OUT)}
    stale = sorted(reasons.keys() - may_survive)

    for mutant in unexplained:
        print(f"survives without a reason: {mutant.file}:{mutant.line}: {mutant.name}")
    for key in stale:
        print(f"has a reason, but is caught or gone: {key}")
    print_counts(outcomes)
    for kind, number in Counter(reasons.get(mutant.key, "no reason") for mutant in survivors).most_common():
        print(f"survivors, {kind}: {number}")
    return not unexplained and not stale


def main() -> None:
    parser = argparse.ArgumentParser(prog=".ci/mutants", description=__doc__)
    parser.add_argument("base", help="the commit to compare the working tree with")
    parser.add_argument(
        "--mutants", default="", metavar="REGEX", help="only those whose `FILE: NAME` matches"
    )
    parser.add_argument("--tests", default="", metavar="REGEX", help="only the tests whose name matches")
    parser.add_argument("--jobs", type=int, default=2, help="how many processes run at once (default: 2)")
    options = parser.parse_args()

    FOLDER.mkdir(parents=True, exist_ok=True)
    listed = list_mutants(options.base, FOLDER / "list.json")
    mutants = [mutant for mutant in listed if mutant.is_in_diff]
    chosen = [mutant for mutant in mutants if re.search(options.mutants, mutant.key)]
    outcomes = run(mutants, chosen, options.tests, options.jobs) if chosen else {}
    sys.exit(0 if report(outcomes, listed) else 1)


if __name__ == "__main__":
    main()
