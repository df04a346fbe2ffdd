"""Rewrites a source file so that it holds its mutants, each behind a run-time switch.

A site is the smallest piece of code that can be swapped whole: a function's body, a run of operators, a guard or a
struct expression. It becomes `match choice(SITE) { 0 => ORIGINAL, 1 => FIRST MUTANT, … }`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import tree_sitter_rust
from listing import Mutant
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_rust.language()))
OPERATIONS = {"binary_expression", "unary_expression", "compound_assignment_expr"}


@dataclass
class Site:
    number: int
    node: Node
    mutants: list[Mutant] = field(default_factory=list)


@dataclass
class Edit:
    """Replaces the bytes from `start` to `end`, which are the same for an insertion."""

    start: int
    end: int
    #: Orders the insertions at one place, so that sites nest.
    rank: tuple[int, int]
    text: bytes
    mutant: Mutant | None = None


class SwitchedFile:
    def __init__(self, source: bytes, mutants: list[Mutant], numbers: Iterator[int]) -> None:
        self.source = source
        self.sites: dict[Node, Site] = {}
        #: Mutants in code that the compiler evaluates, or whose type a switch cannot hide.
        self.unswitchable: list[Mutant] = []
        #: `||` in a chain of `let` conditions, which the language does not have.
        self.ungrammatical: list[Mutant] = []
        #: Where each mutant stands in the latest `render`.
        self.places: list[tuple[range, Mutant]] = []

        root = PARSER.parse(source).root_node
        for mutant in mutants:
            node = site_of(mutant, root)
            if node.type == "let_chain":
                self.ungrammatical.append(mutant)
            elif not can_switch(node):
                self.unswitchable.append(mutant)
            else:
                if node not in self.sites:
                    self.sites[node] = Site(next(numbers), node)
                self.sites[node].mutants.append(mutant)

    def render(self, left_out: set[Mutant]) -> bytes:
        edits = [edit for site in self.sites.values() for edit in self.switch(site, left_out)]
        tables = {table for node in self.sites for table in ancestors(node) if is_table(table)}
        edits += [edit for table in tables for edit in make_lazy(table)]
        text, done, self.places = bytearray(), 0, []
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.rank)):
            text += self.source[done : edit.start]
            if edit.mutant:
                self.places.append((range(len(text), len(text) + len(edit.text)), edit.mutant))
            text += edit.text
            done = edit.end
        return bytes(text + self.source[done:])

    def switch(self, site: Site, left_out: set[Mutant]) -> Iterator[Edit]:
        arms = [(choice, mutant) for choice, mutant in enumerate(site.mutants, 1) if mutant not in left_out]
        if not arms:
            return
        node, chosen = site.node, f"crate::switch::choice({site.number})"
        start, end, depth = node.start_byte, node.end_byte, len(list(ancestors(node)))
        if node.type == "match_pattern":
            yield Edit(end, end, (0, -depth), f" if {chosen} == 0".encode(), arms[0][1])
            return

        opening, closing = "{}" if node.type == "block" else "()"
        original, mutated = "", ""
        if return_type(node).startswith(b"impl Iterator"):
            original, mutated = "crate::switch::Items::Original", "crate::switch::Items::mutated"
        yield Edit(start, start, (1, depth), f"{opening}match {chosen} {{ 0 => {original}(".encode())
        yield Edit(end, end, (0, -depth), b")")
        for choice, mutant in arms:
            pattern = "_" if mutant is arms[-1][1] else choice
            arm = f", {pattern} => {mutated}(".encode() + self.mutate(node, mutant) + b")"
            yield Edit(end, end, (0, -depth), arm, mutant)
        yield Edit(end, end, (0, -depth), f" }}{closing}".encode())

    def mutate(self, node: Node, mutant: Mutant) -> bytes:
        if mutant.genre == "FnValue":
            return mutant.replacement.encode()
        before, after = self.source[node.start_byte : mutant.start], self.source[mutant.end : node.end_byte]
        return before + f" {mutant.replacement} ".encode() + after


def site_of(mutant: Mutant, root: Node) -> Node:
    node = root.descendant_for_byte_range(mutant.start, mutant.end)
    assert node, mutant.key
    around = [node, *ancestors(node)]
    match mutant.genre:
        case "FnValue":
            # The first of them may be a function that is declared inside the body.
            bodies = (child(outer, "body") for outer in around if outer.type == "function_item")
            return next(body for body in bodies if body.start_byte < mutant.start)
        case "MatchArm":
            arm, arms, whole = around[[outer.type for outer in around].index("match_arm") :][:3]
            # A guard can turn the arm off. Without a catch-all, the compiler must see a match that lacks it.
            patterns = [text(child(other, "pattern")) for other in arms.children if other.type == "match_arm"]
            return child(arm, "pattern") if b"_" in patterns else whole
        case "MatchArmGuard":
            return child(next(outer for outer in around if outer.type == "match_pattern"), "condition")
        case "StructField":
            return next(outer for outer in around if outer.type == "struct_expression")
        case "BinaryOperator" | "UnaryOperator":
            # Another operator may bind differently, so the site is the whole run of them.
            node = around[1]
            while node.parent and node.parent.type in OPERATIONS:
                node = node.parent
            if mutant.replacement == "||" and node.parent and node.parent.type == "let_chain":
                return node.parent
            return node
    raise ValueError(f"{mutant.key}: no switch is known for the genre {mutant.genre}")


def can_switch(node: Node) -> bool:
    returned = return_type(node)
    if b"impl " in returned and not returned.startswith(b"impl Iterator"):
        return False
    for outer in [node, *ancestors(node)]:
        if outer.type == "closure_expression" or is_table(outer):
            return True
        if outer.type == "function_item":
            return not any(
                part.type == "function_modifiers" and b"const" in text(part) for part in outer.children
            )
        is_length = outer.parent and outer.parent.child_by_field_name("length") == outer
        if is_length or outer.type in ("const_item", "static_item", "const_block", "negative_literal"):
            return False
    return False


def is_table(node: Node) -> bool:
    """Whether this is a constant slice of structs, which can as well be built at run time."""
    is_slice = node.type == "const_item" and text(child(node, "type")).startswith(b"&[")
    return is_slice and b".." in text(child(node, "value"))


def make_lazy(table: Node) -> Iterator[Edit]:
    """Turns `const NAME: &[T] = &[…]` into a static that is built on first use."""
    keyword = next(part for part in table.children if part.type == "const")
    kind, value = child(table, "type"), child(table, "value")
    lazy = b"std::sync::LazyLock<" + text(kind) + b"> = std::sync::LazyLock::new(|| Vec::leak(vec!"
    yield Edit(keyword.start_byte, keyword.end_byte, (0, 0), b"static")
    yield Edit(kind.start_byte, value.start_byte + len("&"), (0, 0), lazy)
    yield Edit(value.end_byte, value.end_byte, (0, 0), b"))")


def return_type(node: Node) -> bytes:
    """What the function returns whose body this is. Empty for any other node."""
    returned = (
        node.parent.child_by_field_name("return_type") if node.parent and node.type == "block" else None
    )
    return text(returned) if returned else b""


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def child(node: Node, name: str) -> Node:
    found = node.child_by_field_name(name)
    assert found, f"{node} has no {name}"
    return found


def text(node: Node) -> bytes:
    return node.text or b""
