"""Runs tests against mutants.

Each test, the quickest first, runs against the mutants that it reaches and that no test has caught yet. Many are on
at once. If the test passes, it has missed them all. If it fails, each half is tried, so a mutant counts as caught
only when it fails a test alone.

One mutant can hide another. So one that a passing run did not reach is tried again without the others, and every
test has more rounds: with the mutants of a function kept apart, until none that it passed with has been caught.
Mutants that are expected to survive are never on with the rest, since many turn a shortcut off and so hide all of it.
"""

import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from listing import Mutant
from switches import Site

CAUGHT, TIMED_OUT = "fails a test", "runs out of time"
MAX_MEMORY_BYTES = 6 << 30


@dataclass
class Test:
    #: The name of its program's target.
    target: str
    name: str
    seconds: float = 0
    sites: set[int] = field(default_factory=set)
    rounds: int = 0
    #: The mutants that it passed with in its last round, other than alone.
    missed: set[Mutant] = field(default_factory=set)


@dataclass
class Ending:
    #: `CAUGHT` or `TIMED_OUT`, unless the test passed.
    failure: str | None
    cpu_seconds: float
    sites: set[int]


def list_tests(target: str, program: Path) -> list[Test]:
    def names(*options: str) -> set[str]:
        lines = subprocess.check_output([program, "--list", "--format=terse", *options], text=True)
        return {line.removesuffix(": test") for line in lines.splitlines()}

    return [Test(target, name) for name in sorted(names() - names("--ignored"))]


class Trials:
    def __init__(
        self,
        tree: Path,
        programs: dict[str, Path],
        sites: list[Site],
        record: Callable[[Mutant, str, str], None],
    ) -> None:
        self.tree, self.programs, self.record = tree, programs, record
        self.switches = {
            mutant: (site, choice) for site in sites for choice, mutant in enumerate(site.mutants, 1)
        }
        self.alive: set[Mutant] = set()
        self.expected_to_survive: set[Mutant] = set()

    def measure(self, test: Test) -> None:
        """Notes the test's time and the sites that it reaches, with every mutant off."""
        ending = self.run(test, [], limit=600)
        test.seconds, test.sites = ending.cpu_seconds, ending.sites
        if ending.failure:
            sys.exit(f"{test.name} fails with every mutant off, in {self.tree}")

    def is_due(self, test: Test) -> bool:
        return test.rounds < 2 or not test.missed <= self.alive

    def challenge(self, test: Test) -> None:
        reached = [
            mutant
            for mutant, (site, _) in self.switches.items()
            if mutant in self.alive and site.number in test.sites
        ]
        extent = self.site_bytes if test.rounds == 0 else lambda mutant: mutant.context
        test.rounds, test.missed = test.rounds + 1, set()
        for is_expected in (False, True):
            part = [mutant for mutant in reached if (mutant in self.expected_to_survive) == is_expected]
            for group in without_overlaps(part, extent):
                self.search(test, group)

    def challenge_alone(self, test: Test) -> None:
        """Tries each unexpected survivor without any other, since two can undo each other."""
        for mutant in self.alive - self.expected_to_survive:
            if self.switches[mutant][0].number in test.sites:
                self.search(test, [mutant])

    def challenge_built_in(self, mutant: Mutant, tests: list[Test]) -> None:
        """Runs `tests` until one fails, in programs that have the mutant without a switch."""
        for test in tests:
            if failure := self.run(test, [], limit=5 * test.seconds + 1).failure:
                self.record(mutant, failure, test.name)
                return

    def site_bytes(self, mutant: Mutant) -> range:
        return range(*self.switches[mutant][0].node.byte_range)

    def search(self, test: Test, group: list[Mutant], is_suspect: bool = False) -> bool:
        """Whether the test fails with some of `group` on. A suspect group is halved without a run."""
        group = [mutant for mutant in group if mutant in self.alive]
        if not group:
            return False
        if len(group) == 1:
            failure = self.run(test, group, limit=5 * test.seconds + 1).failure
            if failure:
                self.alive.discard(group[0])
                self.record(group[0], failure, test.name)
            return bool(failure)
        if not is_suspect:
            # The limit can be tight here, since going over it only splits the group.
            ending = self.run(test, group, limit=3 * test.seconds + 0.05)
            hidden = [mutant for mutant in group if self.switches[mutant][0].number not in ending.sites]
            if not ending.failure and len(hidden) < len(group):
                test.missed.update(group)
                self.search(test, hidden)
                return False
        middle = len(group) // 2
        first_failed = self.search(test, group[:middle])
        self.search(test, group[middle:], is_suspect=not first_failed)
        return True

    def run(self, test: Test, group: list[Mutant], limit: float) -> Ending:
        """Runs the test with `group` on, for at most `limit` seconds of CPU time."""
        on = " ".join(f"{site.number}:{choice}" for site, choice in map(self.switches.__getitem__, group))
        with tempfile.NamedTemporaryFile("r") as reached:
            process = subprocess.Popen(
                [self.programs[test.target], "--exact", test.name, "--test-threads=1"],
                cwd=self.tree,
                env={"MUTANTS_ON": on, "MUTANTS_REACHED": reached.name, "PROPTEST_MAX_SHRINK_ITERS": "0"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            failure, seconds = watch(process, limit)
            return Ending(failure, seconds, {int(line) for line in reached})


def without_overlaps(mutants: list[Mutant], extent: Callable[[Mutant], range]) -> list[list[Mutant]]:
    """Sorts mutants into few groups, in none of which two extents overlap."""
    groups: list[list[Mutant]] = []
    for mutant in sorted(mutants, key=lambda one: (one.file, extent(one).start)):
        for group in groups:
            if group[-1].file != mutant.file or extent(group[-1]).stop <= extent(mutant).start:
                group.append(mutant)
                break
        else:
            groups.append([mutant])
    return groups


def watch(process: "subprocess.Popen[bytes]", limit: float) -> tuple[str | None, float]:
    """How the process failed, if it did, and its CPU time."""
    resource.prlimit(process.pid, resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
    # A deadlock uses no CPU time.
    deadline = time.monotonic() + 10 * limit + 10
    exited, is_late = os.pidfd_open(process.pid), False
    while not is_late and not select.select([exited], [], [], 0.05)[0]:
        is_late = cpu_seconds(process.pid) > limit or time.monotonic() > deadline
    if is_late:
        os.kill(process.pid, signal.SIGKILL)
    os.close(exited)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    failure = TIMED_OUT if is_late else CAUGHT if process.returncode != 0 else None
    return failure, usage.ru_utime + usage.ru_stime


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
