"""The rest of docs/contributing/formats.md, followed step by step, reads the golden files."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import unittest
from pathlib import Path
from typing import Any

from verify_credential import (
    Reader,
    canonical,
    decode_token,
    derive,
    find_key,
    open_envelope,
    read_keys,
)

GOLDEN = Path(__file__).resolve().parents[1] / "golden/v1"
KEYS = read_keys((GOLDEN / "keys.txt").read_text())
LOG_KEY = find_key(KEYS, "golden", "log")
START = 1_900_000_000_000


def text(name: str) -> str:
    return (GOLDEN / name).read_text(encoding="utf-8").removesuffix("\n")


def sha256(data: str) -> bytes:
    return hashlib.sha256(data.encode()).digest()


def labelled(*parts: str | bytes) -> bytes:
    raw = [part.encode() if isinstance(part, str) else part for part in parts]
    return hashlib.sha256(b"".join(len(part).to_bytes(8, "big") + part for part in raw)).digest()


MANIFEST = labelled("runfence manifest 1", text("manifest.normal.json"))
INSTANCE = labelled("run", "acme", "u1", "run_1", bytes([1] * 16))[:16]


def token(label: str, name: str) -> Reader:
    return open_envelope(label, decode_token(label, text(name)), KEYS, "approval")


def record(label: str, name: str) -> dict[str, Any]:
    reader = open_envelope(label, (GOLDEN / name).read_bytes().removeprefix(label.encode()), KEYS, "snapshot")
    value: dict[str, Any] = json.loads(reader.field())
    reader.end()
    return value


class Formats(unittest.TestCase):
    def check_binding(self, reader: Reader, args: str) -> None:
        found = [reader.field() for _ in range(8)]
        digests = [sha256(canonical(args)), sha256('{"refundable":100}')]
        self.assertEqual(found, [MANIFEST, b"run_1", INSTANCE, b"acme", b"u1", b"issue_refund", *digests])

    def test_the_manifests_digest(self) -> None:
        self.assertEqual("sha256:" + MANIFEST.hex(), text("manifest.digest"))

    def test_the_worked_example_of_derivation(self) -> None:
        page = (GOLDEN.parents[2] / "docs/contributing/formats.md").read_text(encoding="utf-8")
        for scope in ("credential", "credential:issue_refund"):
            self.assertIn(find_key(KEYS, "golden", scope).hex(), page)

    def test_a_request(self) -> None:
        reader, args = token("rfreq.", "request.txt"), '{"amount":5,"order":"A-3"}'
        self.check_binding(reader, args)
        self.assertEqual(reader.number(), 3)
        self.assertEqual([reader.text() for _ in range(3)], ["golden", args, '{"refundable":100}'])
        reasons = [[reader.text() for _ in range(3)] for _ in range(reader.number())]
        self.assertEqual(
            [reason[:2] for reason in reasons], [["approval_required", "tools.rules.issue_refund.access"]]
        )
        self.assertEqual(
            [reader.number() for _ in range(5)], [1, 1, START + 3000, START + 86_403_000, 900_000]
        )
        reader.end()

    def test_an_approval_and_a_rejection(self) -> None:
        for label, name, args, request, expires in [
            ("rfappr.", "approval.txt", '{"order":"A-3","amount":5}', 3, START + 904_000),
            ("rfrej.", "rejection.txt", '{"order":"A-4","amount":6}', 4, 253_402_300_799_999),
        ]:
            reader = token(label, name)
            self.check_binding(reader, args)
            found = (reader.number(), reader.text(), reader.number(), reader.number())
            self.assertEqual(found, (request, "lead", START + 4000, expires))
            reader.end()

    def test_a_binders_approval_and_its_record_of_spending(self) -> None:
        reader, bound = (
            token("rfbind.", "binder-approval.txt"),
            labelled("binder", "acme/refund", '{"amount":50}'),
        )
        found = (reader.field(), reader.text(), reader.number(), reader.number())
        self.assertEqual(found, (bound, "lead", START + 1_000_000, START + 1_900_000))
        reader.end()
        spent = json.loads(text("spent-approvals.json"))
        self.assertEqual(spent["spent_through"], {"sha256:" + bound.hex(): START + 1_001_000})

    def test_the_names_in_a_snapshot_and_a_ledger(self) -> None:
        snapshot, ledger = record("rfsnap.", "snapshot.bin"), record("rfledger.", "ledger.bin")
        state, child = snapshot["state"], labelled("child", INSTANCE, "child")[:16]
        self.assertEqual([member["instance"] for member in state["members"]], [INSTANCE.hex(), child.hex()])
        self.assertEqual([chain["id"] for chain in snapshot["chains"]], [INSTANCE[:8].hex(), child[:8].hex()])
        self.assertEqual(ledger["key"], labelled("ledger", "golden", "acme", "u1")[:16].hex())
        self.assertEqual(snapshot["ledgers"], {ledger["key"]: ledger["sequence"]})

        payload = sha256('{"amount":49.9,"order":"A-1"}')
        call = labelled("call", "issue_refund", payload)[:16]
        key = labelled("idempotency", INSTANCE, call, bytes(8))[:16].hex()
        self.assertIn(key, [call["charges"]["idempotency_key"] for call in state["unsettled"].values()])
        self.assertEqual(
            state["repeats"][labelled("repeat", key)[:16].hex()], {"call": call.hex(), "failed": False}
        )
        request = labelled("request", child, "issue_refund", payload, sha256('{"refundable":100}'))[:16]
        self.assertEqual(state["requests"]["calls"][request.hex()]["spent_through"], 1)

        name = f"{INSTANCE.hex()} sha256:{sha256('correct-horse-battery').hex()}"
        tag = hashlib.sha256(derive(find_key(KEYS, "golden", "snapshot"), "secret", name)).digest()[:16]
        self.assertEqual(snapshot["secrets"], [tag.hex()])

    def test_the_logs_chains(self) -> None:
        key = derive(LOG_KEY, "log", "chain")
        for name in ("log-full.jsonl", "log-digest.jsonl"):
            heads: dict[str, tuple[int, bytes]] = {}
            for line in text(name).split("\n"):
                event = json.loads(line)
                seq, previous = heads.get(event["chain"], (0, bytes(32)))
                mac = hmac.digest(key, previous + line.rpartition(',"mac":"')[0].encode(), "sha256")
                self.assertEqual(
                    (event["seq"], event["mac"]), (seq + 1, base64.urlsafe_b64encode(mac).decode()[:43])
                )
                heads[event["chain"]] = (seq + 1, mac)
            self.assertEqual(len(heads), 2)
