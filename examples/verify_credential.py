#!/usr/bin/env python3
"""Verifies a runfence credential, as docs/contributing/formats.md specifies.

Ed25519 needs the package `cryptography`. HMAC needs only the standard library.

The credential comes on standard input. Exit 0 prints its claims, exit 1 prints the rule that refuses it, and
exit 2 means that the keys, a revocation list or the options cannot be used.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import hmac
import json
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

HMAC, ED25519 = 1, 2
# The HMAC secrets and the Ed25519 public keys, by algorithm, key id and scope.
Keys = dict[tuple[int, str, str], bytes]

TENANT, USER, RUN, TOOL, WRITE, MAX_AGE = 1, 2, 4, 8, 16, 32
# How far ahead of this clock a date may be, in milliseconds.
CLOCK_SKEW = 300_000


class Refused(Exception):
    """The credential must not be acted on. The message is the rule's name."""


class Reader:
    """Reads the envelope's numbers and fields."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, count: int) -> bytes:
        if count > len(self.data) - self.at:
            raise ValueError("the data is cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if value >> 64:
                break
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")

    def field(self) -> bytes:
        return self.take(self.number())

    def text(self) -> str:
        return self.field().decode()

    def texts(self) -> list[str]:
        return [self.text() for _ in range(self.number())]

    def end(self) -> None:
        if self.at != len(self.data):
            raise ValueError("there is data after the last claim")


def decode_token(label: str, token: str) -> bytes:
    """The bytes after a token's label. Only one spelling of them is accepted."""
    body = token.removeprefix(label)
    data = base64.urlsafe_b64decode(body + "==")
    if label + base64.urlsafe_b64encode(data).decode().rstrip("=") != token:
        raise ValueError(f"expected {label} followed by base64url")
    return data


def read_keys(text: str) -> Keys:
    keys: Keys = {}
    for line in text.removeprefix("\ufeff").split("\n"):
        if token := line.partition("#")[0].strip():
            is_public = token.startswith("rfpub.")
            reader = Reader(decode_token("rfpub." if is_public else "rfkey.", token))
            start = b"\x02\x02" if is_public else b"\x01"
            if reader.take(len(start)) != start:
                raise ValueError("expected an HMAC key, or a public key from `runfence keygen --public`")
            name, secret = (ED25519 if is_public else HMAC, reader.text(), reader.text()), reader.field()
            reader.end()
            if len(secret) < 32 or keys.setdefault(name, secret) != secret:
                raise ValueError("a key is too short, or two keys have one id")
    if not keys:
        raise ValueError("there is no key in the file")
    return keys


def derive(parent: bytes, kind: str, name: str) -> bytes:
    info = b""
    for part in (b"runfence key 1", kind.encode(), name.encode()):
        if len(part) > 128:
            raise ValueError("a name is too long")
        info += (b"\x80\x01" if len(part) == 128 else bytes([len(part)])) + part
    return hmac.digest(parent, info, "sha256")


def find_key(keys: Keys, key_id: str, scope: str) -> bytes:
    """An HMAC secret, which is derived from a wider one if need be."""
    if (HMAC, key_id, scope) in keys:
        return keys[HMAC, key_id, scope]
    if scope == "root":
        raise ValueError("it was signed with an unknown key")
    if scope.startswith("credential:"):
        return derive(find_key(keys, key_id, "credential"), "tool", scope.removeprefix("credential:"))
    return derive(find_key(keys, key_id, "root"), "purpose", scope)


def check_ed25519(keys: Keys, key_id: str, scope: str, data: bytes, signature: bytes) -> None:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    key = keys.get((ED25519, key_id, scope)) or keys.get((ED25519, key_id, scope.partition(":")[0]))
    if key is None:
        raise ValueError("it was signed with an unknown key")
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, data)
    except InvalidSignature as error:
        raise ValueError("the signature is wrong") from error


def open_envelope(label: str, body: bytes, keys: Keys, scope: str) -> Reader:
    """Checks the signature of what follows a label, and gives a reader at the first claim."""
    length = 64 if body[1:2] == bytes([ED25519]) else 32
    signed, signature = body[:-length], body[-length:]
    reader = Reader(signed)
    version, algorithm = reader.take(2)
    if version != 1 or algorithm not in (HMAC, ED25519):
        raise ValueError("the version or algorithm is unknown")
    key_id = reader.text()
    if scope == "credential":
        # Two claims are read before the signature is checked, only to choose the key.
        ahead = Reader(signed[reader.at :])
        if ahead.number() & TOOL:
            scope = "credential:" + ahead.text()
    data = label.encode() + signed
    if algorithm == ED25519:
        check_ed25519(keys, key_id, scope, data, signature)
    elif not hmac.compare_digest(signature, hmac.digest(find_key(keys, key_id, scope), data, "sha256")):
        raise ValueError("the signature is wrong")
    return reader


def canonical(text: str) -> str:
    """RFC 8785, except that numbers keep all their digits."""

    def members(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(dict(pairs)) != len(pairs):
            raise ValueError("a key is repeated")
        return dict(pairs)

    def constant(name: str) -> NoReturn:
        raise ValueError(f"{name} is not JSON")

    def write(value: object) -> str:
        if isinstance(value, Decimal):
            return canonical_number(value)
        if isinstance(value, list):
            return "[" + ",".join(map(write, value)) + "]"
        if isinstance(value, dict):
            names = sorted(value, key=lambda name: name.encode("utf-16-be"))
            return "{" + ",".join(f"{write(name)}:{write(value[name])}" for name in names) + "}"
        return json.dumps(value, ensure_ascii=False)

    return write(
        json.loads(
            text, object_pairs_hook=members, parse_int=Decimal, parse_float=Decimal, parse_constant=constant
        )
    )


def canonical_number(number: Decimal) -> str:
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if not digits:
        return "0"
    sign, point = "-" if number.is_signed() else "", number.adjusted() + 1
    if 0 < point <= 21:
        return sign + (digits.ljust(point, "0")[:point] + "." + digits[point:]).rstrip(".")
    if -6 < point <= 0:
        return sign + "0." + "0" * -point + digits
    return sign + (digits[0] + "." + digits[1:]).rstrip(".") + f"e{point - 1:+d}"


@dataclass(frozen=True)
class Claims:
    flags: int
    tool: str
    tenant: str
    user: str
    run: str
    ancestors: list[str]
    instance: str
    call: int
    manifest: str
    payload: str
    idempotency_key: str
    approvers: list[str]
    run_started: int
    issued: int
    expires: int
    revocations_max_age: int


def read_credential(credential: str, keys: Keys) -> Claims:
    if len(credential) > 32 << 10:
        raise ValueError("the credential is too long")
    r = open_envelope("rfcred.", decode_token("rfcred.", credential), keys, "credential")
    claims = Claims(
        flags=r.number(),
        tool=r.text(),
        tenant=r.text(),
        user=r.text(),
        run=r.text(),
        ancestors=r.texts(),
        instance=r.field().hex(),
        call=r.number(),
        manifest=r.field().hex(),
        payload=r.field().hex(),
        idempotency_key=r.text(),
        approvers=r.texts(),
        run_started=r.number(),
        issued=r.number(),
        expires=r.number(),
        revocations_max_age=r.number(),
    )
    r.end()
    if claims.flags >= 64:
        raise ValueError("a flag is unknown")
    return claims


def read_revocations(data: bytes, keys: Keys) -> dict[str, Any]:
    if not data.startswith(b"rflist."):
        raise ValueError("a revocation list starts with rflist.")
    reader = open_envelope("rflist.", data.removeprefix(b"rflist."), keys, "revocation")
    dated: dict[str, Any] = json.loads(reader.field())
    reader.end()
    known = {"runs", "users", "tenants", "tools", "everything", "ended", "shed_through"}
    if dated.keys() != {"confirmed", "list"} or dated["list"].keys() - {"pauses"} != known:
        raise ValueError("the revocation list was written by a later release")
    return dated


def is_revoked(claims: Claims, entries: Mapping[str, Any]) -> bool:
    lasts = [
        entries["everything"],
        entries["tenants"].get(claims.tenant),
        entries["users"].get(claims.tenant, {}).get(claims.user),
        entries["tools"].get(claims.tool.lower()),
        *(entries["runs"].get(run) for run in [*claims.ancestors, claims.run]),
    ]
    ended, shed = entries["ended"].get(claims.instance), entries["shed_through"]
    return (
        any(last is not None and claims.run_started <= last for last in lasts)
        or (ended is not None and claims.call <= ended["through"])
        or (shed is not None and claims.issued <= shed)
    )


def is_paused(claims: Claims, lists: Iterable[Mapping[str, Any]], now: int) -> bool:
    targets = [
        "everything",
        {"tenant": claims.tenant},
        {"user": [claims.tenant, claims.user]},
        {"tool": claims.tool.lower()},
        *({"run": run} for run in [*claims.ancestors, claims.run]),
    ]
    pauses = [it for dated in lists for it in dated["list"].get("pauses", []) if it["target"] in targets]
    lifted = [(it["target"], it["issued"]) for it in pauses if it["lifted"] is not None]
    return any(now < it["until"] and (it["target"], it["issued"]) not in lifted for it in pauses)


def matches(claims: Claims, expected: Mapping[str, str | None]) -> bool:
    for flag, name in [(TENANT, "tenant"), (USER, "user"), (RUN, "run"), (TOOL, "tool")]:
        if claims.flags & flag and expected.get(name) != getattr(claims, name):
            return False
    args = expected.get("args")
    if args is None:
        return not claims.flags & WRITE
    try:
        return hashlib.sha256(canonical(args).encode()).hexdigest() == claims.payload
    except (ValueError, ArithmeticError, RecursionError):
        return False


def verify(
    credential: str,
    keys: Keys,
    expected: Mapping[str, str | None],
    lists: Iterable[Mapping[str, Any]],
    now: int,
) -> Claims:
    """Gives the claims, or raises Refused.

    `expected` has the tenant, user, run, tool and args (JSON text) that the executor is about to act on.
    `lists` come from `read_revocations`. `now` is in Unix milliseconds.
    """
    lists = list(lists)
    try:
        claims = read_credential(credential, keys)
    except ValueError as error:
        raise Refused("credential_invalid") from error
    if not matches(claims, expected):
        raise Refused("credential_mismatch")
    if now >= claims.expires or claims.issued > now + CLOCK_SKEW:
        raise Refused("credential_expired")
    if any(is_revoked(claims, dated["list"]) for dated in lists):
        raise Refused("credential_revoked")
    if is_paused(claims, lists, now):
        raise Refused("run_paused")
    ages = [now - dated["confirmed"] for dated in lists if dated["confirmed"] is not None]
    is_fresh = any(-CLOCK_SKEW <= age < claims.revocations_max_age for age in ages)
    if not lists or (claims.flags & MAX_AGE and not is_fresh):
        raise Refused("policy_unavailable")
    return claims


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--key-file", type=Path, required=True)
    parser.add_argument("--revocations", type=Path, action="append", default=[], help="an exported list")
    for name in ("tenant", "user", "run", "tool"):
        parser.add_argument(f"--{name}", help=f"the {name} that the executor is about to act for")
    parser.add_argument("--args", help="the call's arguments, as JSON")
    parser.add_argument("--now", type=int, default=time.time_ns() // 1_000_000, help="in Unix milliseconds")
    options = parser.parse_args()

    path = options.key_file
    try:
        keys = read_keys(path.read_bytes().decode(errors="replace"))
        lists = []
        for path in options.revocations:
            lists.append(read_revocations(path.read_bytes(), keys))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{path}: {error}\n")
    credential = sys.stdin.buffer.read(64 << 10).decode(errors="replace").strip()
    try:
        print(json.dumps(asdict(verify(credential, keys, vars(options), lists, options.now))))
    except Refused as refusal:
        print(refusal)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
