"""Builds the tests in a copy of the repository: with every mutant behind a switch, or with one alone."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from listing import Mutant
from switches import SwitchedFile

TESTS = ["--lib", "--test=api", "--test=escapes", "--test=model"]
# Each file has its own range of numbers, so that a change to one does not make the compiler redo the others.
SITES_PER_FILE = 1024


class Copy:
    """A copy of the repository, with a target folder of its own."""

    def __init__(self, folder: Path, jobs: int, opt_level: int) -> None:
        self.tree, self.target, self.jobs = folder / "tree", folder / "target", jobs
        self.profile = {"CARGO_PROFILE_DEV_OPT_LEVEL": str(opt_level), "CARGO_INCREMENTAL": "1"}

    def write(self, changed: dict[str, bytes]) -> None:
        """Makes it the same as the working tree, but for the `changed` files."""
        listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], text=True)
        texts = {name: Path(name).read_bytes() for name in listed.split("\0") if Path(name).is_file()}
        texts |= changed
        for path in self.tree.rglob("*"):
            if path.is_file() and str(path.relative_to(self.tree)) not in texts:
                path.unlink()
        for name, text in texts.items():
            path = self.tree / name
            # Cargo rebuilds whatever has been written to.
            if not path.exists() or path.read_bytes() != text:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text)

    def build(self, targets: list[str]) -> tuple[dict[str, Path], list[dict[str, Any]]]:
        """The test programs by the name of their target, and the compiler's errors."""
        options = ["--quiet", "--locked", "--all-features", "--message-format=json", f"--jobs={self.jobs}"]
        done = subprocess.run(
            ["cargo", "test", "--no-run", *targets, *options, f"--target-dir={self.target}"],
            cwd=self.tree,
            env=os.environ | self.profile,
            capture_output=True,
            check=False,
        )
        messages = [json.loads(line) for line in done.stdout.splitlines()]
        diagnostics = (message["message"] for message in messages if message["reason"] == "compiler-message")
        errors = [diagnostic for diagnostic in diagnostics if diagnostic["level"] == "error"]
        if done.returncode != 0 and not errors:
            sys.exit(done.stderr.decode())
        built = (message for message in messages if message.get("executable"))
        return {message["target"]["name"]: Path(message["executable"]) for message in built}, errors

    def test_programs(self) -> dict[str, Path]:
        programs, errors = self.build(TESTS)
        if errors:
            sys.exit("".join(error["rendered"] for error in errors))
        return programs


class PlainBuild(Copy):
    """Holds one mutant at a time. It is built again for each, so it is not optimised."""

    def __init__(self, folder: Path, jobs: int) -> None:
        super().__init__(folder, jobs, opt_level=0)

    def unmutated_programs(self) -> dict[str, Path]:
        self.write({})
        return self.test_programs()

    def mutated_programs(self, mutant: Mutant) -> dict[str, Path] | None:
        """`None` if the mutant does not compile."""
        source = Path(mutant.file).read_bytes()
        self.write({mutant.file: source[: mutant.start] + mutant.replacement.encode() + source[mutant.end :]})
        programs, errors = self.build(TESTS)
        return None if errors else programs


class SwitchedBuild(Copy):
    """Holds every mutant that compiles behind a switch."""

    def __init__(self, folder: Path, mutants: list[Mutant], jobs: int) -> None:
        # Its tests run far more often than they are built, so some optimisation pays.
        super().__init__(folder, jobs, opt_level=1)
        self.files: dict[str, SwitchedFile] = {}
        for index, name in enumerate(sorted({mutant.file for mutant in mutants})):
            own = [mutant for mutant in mutants if mutant.file == name]
            numbers = iter(range(index * SITES_PER_FILE, (index + 1) * SITES_PER_FILE))
            self.files[name] = SwitchedFile(Path(name).read_bytes(), own, numbers)
        self.sites = [site for file in self.files.values() for site in file.sites.values()]
        self.unswitchable = {mutant for file in self.files.values() for mutant in file.unswitchable}
        self.uncompilable = {mutant for file in self.files.values() for mutant in file.ungrammatical}

    def drop_uncompilable(self) -> set[Mutant]:
        """Tries to build the library, and returns the mutants that it drops. Some errors hide others."""
        self.write_switches()
        # The smallest test program, so that the dependencies have the features that tests give them.
        _, errors = self.build(["--test=escapes"])
        blamed = {mutant for error in errors if (mutant := self.blame(error))}
        if errors and not blamed:
            sys.exit("".join(error["rendered"] for error in errors) + "These errors are in no mutant.")
        self.uncompilable |= blamed
        return blamed

    def blame(self, error: dict[str, Any]) -> Mutant | None:
        """Only an error that points into a mutant's own text counts against it, and none in the switch."""
        for span in sorted(error["spans"], key=lambda span: not span["is_primary"]):
            while span["expansion"]:
                span = span["expansion"]["span"]
            file = self.files.get(span["file_name"])
            for place, mutant in file.places if file else []:
                if span["byte_start"] in place:
                    return mutant
        return None

    def write_switches(self) -> None:
        texts = {name: file.render(self.uncompilable) for name, file in self.files.items()}
        texts["src/lib.rs"] = b"#![allow(warnings)]\n" + Path("src/lib.rs").read_bytes() + b"mod switch;\n"
        sites = f"const SITES: usize = {len(self.files) * SITES_PER_FILE};\n"
        texts["src/switch.rs"] = Path("tests/mutants/switch.rs").read_bytes() + sites.encode()
        self.write(texts)
