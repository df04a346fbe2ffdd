"""Builds the tests once, in a copy of the repository that holds every mutant which compiles."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from listing import Mutant
from switches import SwitchedFile

TESTS = ["--lib", "--test=api", "--test=escapes", "--test=model"]
# The tests run far more often than they are built, so some optimisation pays.
PROFILE = {"CARGO_PROFILE_DEV_OPT_LEVEL": "1", "CARGO_PROFILE_DEV_DEBUG": "false"}
# Each file has its own range of numbers, so that a change to one does not make the compiler redo the others.
SITES_PER_FILE = 1024


class Build:
    def __init__(self, folder: Path, mutants: list[Mutant], jobs: int) -> None:
        self.tree, self.target, self.jobs = folder / "tree", folder / "target", jobs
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
        self.write_tree()
        # The smallest test program, so that the dependencies have the features that tests give them.
        errors = errors_in(self.cargo("test", "--no-run", "--test=escapes"))
        blamed = {mutant for error in errors if (mutant := self.blame(error))}
        if errors and not blamed:
            sys.exit("".join(error["rendered"] for error in errors) + "These errors are in no mutant.")
        self.uncompilable |= blamed
        return blamed

    def test_programs(self) -> list[Path]:
        messages = self.cargo("test", "--no-run", *TESTS)
        if errors := errors_in(messages):
            sys.exit("".join(error["rendered"] for error in errors))
        return [Path(message["executable"]) for message in messages if message.get("executable")]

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

    def write_tree(self) -> None:
        listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], text=True)
        texts = {name: Path(name).read_bytes() for name in listed.split("\0") if Path(name).is_file()}
        texts |= {name: file.render(self.uncompilable) for name, file in self.files.items()}
        texts["src/lib.rs"] = b"#![allow(warnings)]\n" + texts["src/lib.rs"] + b"mod switch;\n"
        sites = f"const SITES: usize = {len(self.files) * SITES_PER_FILE};\n"
        texts["src/switch.rs"] = texts["tests/mutants/switch.rs"] + sites.encode()

        for path in self.tree.rglob("*"):
            if path.is_file() and str(path.relative_to(self.tree)) not in texts:
                path.unlink()
        for name, text in texts.items():
            path = self.tree / name
            # Cargo rebuilds whatever has been written to.
            if not path.exists() or path.read_bytes() != text:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text)

    def cargo(self, *arguments: str) -> list[dict[str, Any]]:
        options = ["--quiet", "--locked", "--all-features", "--message-format=json", f"--jobs={self.jobs}"]
        done = subprocess.run(
            ["cargo", *arguments, *options, f"--target-dir={self.target}"],
            cwd=self.tree,
            env=os.environ | PROFILE,
            capture_output=True,
            check=False,
        )
        messages = [json.loads(line) for line in done.stdout.splitlines()]
        if done.returncode != 0 and not errors_in(messages):
            sys.exit(done.stderr.decode())
        return messages


def errors_in(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    diagnostics = (message["message"] for message in messages if message["reason"] == "compiler-message")
    return [diagnostic for diagnostic in diagnostics if diagnostic["level"] == "error"]
