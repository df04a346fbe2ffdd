"""cargo-mutants' list of mutants, with names that do not depend on line numbers."""

import hashlib
import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(eq=False)
class Mutant:
    file: str
    line: int
    #: Such as `replace < with <= in Parser::word`. The second of that name in a file ends in ` #2`.
    name: str
    genre: str
    #: The bytes of the file that `replacement` replaces.
    start: int
    end: int
    replacement: str
    #: The bytes of its function, or of the file if it is in none.
    context: range
    #: Changes with the text of the function, which makes an earlier result void.
    version: str
    is_in_diff: bool

    @property
    def key(self) -> str:
        return f"{self.file}: {self.name}"


def list_mutants(base: str, cache: Path) -> list[Mutant]:
    """Every mutant that .cargo/mutants.toml selects. Those in lines changed since `base` are marked."""
    diff = cache.with_name("change.diff")
    diff.write_bytes(subprocess.check_output(["git", "diff", "--no-ext-diff", base, "--", "src"]))
    inputs = hashlib.sha256(base.encode() + diff.read_bytes() + Path(".cargo/mutants.toml").read_bytes())
    listed = json.loads(cache.read_text()) if cache.exists() else {}
    if listed.get("inputs") != inputs.hexdigest():
        command = ["cargo", "mutants", "--list", "--colors=never"]
        listed = {
            "inputs": inputs.hexdigest(),
            "all": json.loads(subprocess.check_output([*command, "--json"])),
            "changed": subprocess.check_output([*command, "--in-diff", str(diff)], text=True).splitlines(),
        }
        cache.write_text(json.dumps(listed))

    changed = set(listed["changed"])
    sources = {file: Source(Path(file)) for file in {entry["file"] for entry in listed["all"]}}
    seen: Counter[tuple[str, str]] = Counter()
    mutants = []
    for entry in listed["all"]:
        file, name = entry["file"], entry["name"].split(": ", 1)[1]
        source = sources[file]
        seen[file, name] += 1
        start, end = source.range(entry["span"])
        function = entry["function"]
        context = range(*source.range(function["span"])) if function else range(len(source.bytes))
        digest = hashlib.sha256(source.bytes[context.start : context.stop]).hexdigest()[:16]
        mutants.append(
            Mutant(
                file=file,
                line=entry["span"]["start"]["line"],
                name=name if seen[file, name] == 1 else f"{name} #{seen[file, name]}",
                genre=entry["genre"],
                start=start,
                end=end,
                replacement=entry["replacement"],
                context=context,
                # The offset tells apart two mutants that have swapped their numbers.
                version=f"{digest}+{start - context.start}",
                is_in_diff=entry["name"] in changed,
            )
        )
    return mutants


class Source:
    """Turns cargo-mutants' lines and columns, which count characters from 1, into offsets in bytes."""

    def __init__(self, path: Path) -> None:
        self.bytes = path.read_bytes()
        self.lines = self.bytes.split(b"\n")
        self.starts = [0]
        for line in self.lines:
            self.starts.append(self.starts[-1] + len(line) + 1)

    def range(self, span: dict[str, Any]) -> tuple[int, int]:
        return self.offset(**span["start"]), self.offset(**span["end"])

    def offset(self, line: int, column: int) -> int:
        return self.starts[line - 1] + len(self.lines[line - 1].decode()[: column - 1].encode())
