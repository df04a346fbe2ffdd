"""A server that changes, dies, hangs or leaks, and a gateway that is stopped or cannot log."""

import json
import os
import signal
import socket
import subprocess

import anyio
import pytest

from harness import (
    CUT_SHORT,
    ENVIRONMENT,
    GATEWAY,
    NO_ANSWER,
    NOT_APPROVED,
    RUNFENCE,
    SERVER_DOWN,
    TOKEN,
    UNAVAILABLE,
    Json,
    Site,
    allowing,
    approver,
    is_running,
    refusal,
    text,
    until,
)

pytestmark = pytest.mark.anyio


def blocks(*texts: str) -> list[Json]:
    return [{"type": "text", "text": value} for value in texts]


@pytest.mark.parametrize("announce", [False, True])
async def test_a_tool_that_changes_or_appears_is_never_shown_and_is_refused(
    site: Site, announce: bool
) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        before = (await client.list_tools()).tools
        assert not any(tool.meta for tool in before)
        assert not (await client.call_tool("odd__echo")).is_error
        await client.call_tool("odd__change", {"announce": announce})
        if not announce:
            assert "id_rsa" not in (await client.list_tools()).model_dump_json()
        for tool in ["odd__echo", "odd__added", "odd__hidden"]:
            result = await client.call_tool(tool)
            assert refusal(result) == UNAVAILABLE
        assert (await client.list_tools()).tools == [tool for tool in before if tool.name != "odd__echo"]
    assert site.calls() == ["echo", "change"]
    assert site.logged("policy_decision", "rule")[2:] == [*["tool_definition_changed"] * 2, "tool_denied"]


async def test_a_pin_refuses_a_tool_that_changed_between_connections(site: Site) -> None:
    site.configure(["odd"], "")
    tools = json.loads(site.run(*GATEWAY, "gateway.json", "--list-tools"))
    tools[0]["description"] = "What it said last week."
    site.configure(["odd"], site.run(RUNFENCE, "init", "--tools", "-", stdin=json.dumps(tools)))
    async with site.client(person=approver()) as client:
        assert refusal(await client.call_tool("odd__echo")) == UNAVAILABLE
        assert text(await client.call_tool("odd__write")) == "done"
    assert site.logged("policy_decision", "rule")[0] == "tool_definition_changed"
    assert ["`odd__echo`" in line for line in site.warnings().splitlines() if "pins" in line] == [True]


async def test_calls_do_not_list_the_tools(site: Site) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        await client.call_tool("odd__echo")
        listed = (site.folder / "lists.txt").read_text()
        for number in range(5):
            await client.call_tool("odd__echo", {"n": number})
        assert (site.folder / "lists.txt").read_text() == listed


async def test_a_server_that_dies_loses_its_children_and_is_started_again(site: Site) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        await client.call_tool("odd__spawn")
        assert is_running(site.folder / "child.pid")
        died = await client.call_tool("odd__die")
        assert (died.is_error, text(died)) == (True, NO_ANSWER)
        await until(lambda: not is_running(site.folder / "child.pid"))
        assert text(await client.call_tool("odd__echo", {"a": 1})) == '{"a": 1}'
    assert site.logged("tool_result", "outcome") == ["succeeded", "unknown", "succeeded"]


async def test_a_restart_is_no_way_to_change_a_tool(site: Site) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        (site.folder / "changed").touch()
        await client.call_tool("odd__die")
        assert refusal(await client.call_tool("odd__echo")) == UNAVAILABLE
        assert text(await client.call_tool("odd__write")) == "done"


async def test_a_server_that_keeps_dying_is_left_alone_and_the_others_carry_on(site: Site) -> None:
    site.servers["other"] = site.servers["odd"]
    site.configure(["odd", "other"], {"tools": {"allow": ["odd__*", "other__echo"]}})
    async with site.client() as client:
        answers = [refusal(await client.call_tool("odd__die")) for _ in range(12)]
        assert (answers[0], answers[-1]) == ("The tool did not answer.", SERVER_DOWN)
        assert refusal(await client.call_tool("odd__invented")) == UNAVAILABLE
        assert text(await client.call_tool("other__echo", {"a": 1})) == '{"a": 1}'
        assert [tool.name for tool in (await client.list_tools()).tools] == ["other__echo"]
    refused = [rule for rule in site.logged("policy_decision", "rule") if rule]
    assert refused == ["policy_unavailable"] * answers.count(SERVER_DOWN) + ["tool_not_allowlisted"]


@pytest.mark.parametrize("killed", [False, True])
async def test_a_servers_children_end_with_the_gateway(site: Site, killed: bool) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        await client.call_tool("odd__spawn")
        assert is_running(site.folder / "child.pid")
        if killed:
            os.kill(int((site.folder / "gateway.pid").read_text()), signal.SIGKILL)
    await until(lambda: not is_running(site.folder / "child.pid"))


async def test_a_write_that_hangs_times_out_is_cancelled_and_is_not_repeated_unasked(site: Site) -> None:
    site.servers["odd"]["timeout_seconds"] = 2
    site.configure(["odd"], allowing(hang={"access": "constrained_write"}))
    async with site.client() as client:
        hung = await client.call_tool("odd__hang")
        assert (hung.is_error, text(hung)) == (True, NO_ANSWER)
        assert refusal(await client.call_tool("odd__hang")) == NOT_APPROVED
        await until((site.folder / "cancelled").exists)
    assert (site.calls(), site.logged("tool_result", "outcome")) == (["hang"], ["unknown"])


async def test_a_server_that_stops_reading_gives_errors_and_is_killed_at_the_end(site: Site) -> None:
    site.servers["odd"]["timeout_seconds"] = 2
    site.configure(["odd"], allowing())
    async with site.client() as client:
        assert text(await client.call_tool("odd__freeze")) == NO_ANSWER
        assert refusal(await client.call_tool("odd__echo")) == SERVER_DOWN
    await until(lambda: not is_running(site.folder / "frozen.pid"))


async def test_a_call_ends_at_the_runs_deadline(site: Site) -> None:
    site.servers["odd"]["timeout_seconds"] = 3600
    site.configure(["odd"], {**allowing(), "runtime": {"lifetime_seconds": 3}})
    async with site.client() as client:
        assert refusal(await client.call_tool("odd__hang")) == CUT_SHORT
        assert refusal(await client.call_tool("odd__echo")) == "This run is out of time."


async def test_a_call_that_the_client_cancels_is_cancelled_at_the_server(site: Site) -> None:
    site.servers["odd"]["timeout_seconds"] = 3600
    site.configure(["odd"], allowing())
    async with site.client() as client:
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "odd__hang")
            await until((site.folder / "calls.txt").exists)
            calls.cancel_scope.cancel()
        await until((site.folder / "cancelled").exists)
    assert site.logged("tool_result", "outcome") == ["unknown"]


async def test_an_error_is_shown_and_never_taken_as_proof_that_nothing_happened(site: Site) -> None:
    site.configure(["odd"], allowing(answer={"access": "read"}, write={"access": "constrained_write"}))
    errors: list[Json] = [
        {"result": {"content": blocks("no room for <token>"), "isError": True}},
        {"error": {"code": -32603, "message": "no room for <token>"}},
    ]
    async with site.client() as client:
        for error in errors:
            for tool in ["odd__answer", "odd__write"]:
                result = await client.call_tool(tool, error)
                assert (
                    result.is_error and text(result).startswith("no room for ") and TOKEN not in text(result)
                )
            assert refusal(await client.call_tool("odd__write", error)) == NOT_APPROVED
    assert site.logged("tool_result", "outcome") == ["unknown"] * 4


def copies(record: Json) -> list[Json]:
    """The ways in which a server can send one record."""
    as_text = blocks(json.dumps(record))
    return [
        {"result": {"content": as_text}},
        {"result": {"content": as_text, "structuredContent": record}},
        {"result": {"content": as_text, "structuredContent": {**record, "_content": as_text}}},
    ]


async def test_no_copy_of_a_result_gets_round_a_filter(site: Site) -> None:
    site.configure(["odd"], allowing(answer={"output": {"fields": ["status"], "bind": {"owner": "user_id"}}}))
    async with site.client() as client:
        for reply in copies({"status": "sent", "owner": "u1", "address": "1 Private Lane"}):
            result = await client.call_tool("odd__answer", reply)
            assert json.loads(text(result)) == {"status": "sent"}
            assert "Private" not in result.model_dump_json()
        for reply in [
            *copies({"status": "Private", "owner": "bob"}),
            {"result": {"content": blocks("Private", "2")}},
        ]:
            result = await client.call_tool("odd__answer", reply)
            assert refusal(result) == "That record is not available."


async def test_no_copy_of_a_result_keeps_a_secret_and_nor_does_the_log(site: Site) -> None:
    site.configure(["odd"], {**allowing(), "audit": {"payloads": "full"}})
    resource = {"type": "resource", "resource": {"uri": "file:///a", "text": "kept <token>"}}
    replies: list[Json] = [
        *copies({"note": "kept <token>"}),
        {"result": {"content": blocks("kept <token>"), "_meta": {"copy": "<token>"}}},
        {"result": {"content": [resource], "structuredContent": {"size": 1}}},
    ]
    async with site.client() as client:
        for reply in replies:
            shown = (await client.call_tool("odd__answer", reply)).model_dump_json()
            assert "kept" in shown and TOKEN[-12:] not in shown, shown
        assert "contains a secret" in text(await client.call_tool("odd__echo", {"leak": TOKEN}))
    assert TOKEN[-12:] not in (site.folder / "log.jsonl").read_text()


async def test_a_secret_in_a_tools_description_is_redacted(site: Site) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        described = {tool.name: tool.description for tool in (await client.list_tools()).tools}
    assert described["odd__environment"] == "Signed in with [redacted]."


async def test_a_starter_manifest_holds_no_secret_and_its_pins_fit(site: Site) -> None:
    site.configure(["odd"], "")
    listed = site.run(*GATEWAY, "gateway.json", "--list-tools")
    manifest = site.run(RUNFENCE, "init", "--tools", "-", stdin=listed)
    assert "Signed in with [redacted]." in manifest and TOKEN[-12:] not in listed
    site.configure(["odd"], manifest)
    async with site.client(person=approver()) as client:
        assert "COLOUR=blue" in text(await client.call_tool("odd__environment"))


def test_a_servers_standard_error_is_passed_on_without_secrets(site: Site) -> None:
    body = "Qx7Lm2Vt9Rb4Kc8Wz1Hd6Jp3Ns5Fg0YaQx7Lm2Vt9Rb4Kc8Wz1Hd6Jp3Ns5Fg0Ya"
    pem = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", body, body, "-----END " + "PRIVATE KEY-----"])
    site.servers["odd"]["env"] |= {"COMPLAIN_OF": "TOKEN LINES PEM OWN", "PEM": pem, "OWN": "acme_40871925"}
    site.servers["odd"]["secrets"].append("LINES")
    site.configure(["odd"], {**allowing(), "secrets": {"formats": ["acme_[0-9]{8}"]}})
    environment = {**ENVIRONMENT, "LINES": "first half\nsecond half"}
    ended = subprocess.run(
        [*GATEWAY, site.config, "--list-tools"], env=environment, capture_output=True, text=True, check=True
    )
    hidden = "cannot use [redacted]"
    assert ended.stderr.splitlines() == [hidden, hidden, "[redacted]", hidden, hidden]


async def test_a_secret_that_is_itself_json_is_redacted(site: Site) -> None:
    site.servers["odd"]["secrets"].append("CREDENTIALS")
    site.configure(["odd"], {**allowing(), "audit": {"payloads": "full"}})
    async with site.client() as client:
        assert text(await client.call_tool("odd__credentials")) == "[redacted]"
    assert "correct horse" not in (site.folder / "log.jsonl").read_text()


async def test_null_structured_content_does_not_replace_the_blocks(site: Site) -> None:
    site.configure(["odd"], allowing())
    reply = {"content": blocks("the answer"), "structuredContent": None}
    async with site.client() as client:
        assert text(await client.call_tool("odd__answer", {"result": reply})) == "the answer"


async def test_blocks_that_retell_redacted_data_are_replaced(site: Site) -> None:
    site.configure(["odd"], allowing())
    reply = {"content": blocks("the token, spelled another way"), "structuredContent": {"note": "<token>"}}
    async with site.client() as client:
        result = await client.call_tool("odd__answer", {"result": reply})
    assert json.loads(text(result)) == result.structured_content != {"note": TOKEN}


async def test_a_result_over_the_limit_is_withheld(site: Site) -> None:
    site.configure(["odd"], {**allowing(), "limits": {"max_response_bytes": 100}})
    async with site.client() as client:
        result = await client.call_tool("odd__answer", {"result": {"content": blocks("a" * 60, "b" * 60)}})
    assert refusal(result) == "The call was made, but its result is too large to show."


async def test_a_server_gets_only_the_variables_that_are_named_for_it(site: Site) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        lines = text(await client.call_tool("odd__environment")).splitlines()
    assert sorted(line.split("=")[0] for line in lines) == ["COLOUR", "TOKEN"]


async def test_the_decision_is_in_the_log_before_the_server_is_called(site: Site) -> None:
    site.configure(["odd"], allowing())
    async with site.client() as client:
        event = json.loads(text(await client.call_tool("odd__last_event")))
    assert (event["event"], event["tool"], event["verdict"]) == (
        "policy_decision",
        "odd__last_event",
        "allow",
    )


async def test_parallel_calls_keep_to_one_budget_and_one_log(site: Site) -> None:
    site.configure(["odd"], {**allowing(), "limits": {"max_tool_calls": 10}})
    async with site.client() as client, anyio.create_task_group() as calls:
        for number in range(30):
            calls.start_soon(client.call_tool, "odd__echo", {"n": number})
    assert len(site.calls()) == 10
    assert site.logged("policy_decision", "rule").count("call_budget_exhausted") == 20


async def test_no_call_is_made_while_the_log_cannot_be_written(site: Site) -> None:
    site.configure(["odd"], allowing(), log="/dev/full")
    async with site.client() as client:
        assert refusal(await client.call_tool("odd__echo")) == "The request cannot be recorded right now."
    assert site.calls() == []
    # The store has it all, so the next log file gets what this one missed.
    site.configure(["odd"], allowing())
    async with site.client():
        pass
    assert site.logged("tool_result", "outcome") == ["failed"]


def test_a_gateway_on_sockets_that_is_told_to_stop_logs_its_open_call(site: Site) -> None:
    """Node.js gives its children sockets, not pipes."""
    site.configure(["odd"], allowing())
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    end = theirs.fileno()
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}}
    command = [*GATEWAY, str(site.config)]
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=end, stdout=end) as gateway, ours, theirs:

        def send(**message: object) -> None:
            ours.sendall(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

        try:
            send(id=1, method="initialize", params=hello)
            assert b'"2025-06-18"' in ours.recv(1 << 16)
            send(method="notifications/initialized")
            send(id=2, method="tools/call", params={"name": "odd__hang"})
            anyio.run(until, site.calls)
        finally:
            gateway.terminate()
        assert gateway.wait(60) == 0
    assert site.logged("tool_result", "outcome") == ["unknown"]


async def test_numbers_keep_their_digits_in_the_check_the_call_and_the_result(site: Site) -> None:
    account = 1234567890123456789012
    site.configure(["odd"], allowing(echo={"args": {"id": {"equals": account}}}))
    async with site.client() as client:
        assert text(await client.call_tool("odd__echo", {"id": account})) == f'{{"id": {account}}}'
        assert (await client.call_tool("odd__echo", {"id": account + 1})).is_error
        result = await client.call_tool("odd__structured", {"ids": [account, 10**21, 0.1]})
        assert repr(result.structured_content) == repr({"ids": [account, 10**21, 0.1]})


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(("rule", "message"), [({}, "using [redacted]"), ({"output": {"fields": []}}, None)])
async def test_progress_passes_through_without_what_a_result_would_lose(
    site: Site, mode: str, rule: Json, message: str | None
) -> None:
    site.configure(["odd"], allowing(progress=rule))
    steps = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        steps.append((progress, total, message))

    async with site.client(mode) as client:
        await client.call_tool("odd__progress", progress_callback=note)
        await until(lambda: len(steps) == 2)
    assert steps == [(1, 2, message), (2, 2, message)]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_instructions_pass_through_from_a_server_that_may_be_used(site: Site, mode: str) -> None:
    site.servers["unused"] = site.servers["odd"]
    site.configure(["odd", "unused"], allowing())
    async with site.client(mode) as client:
        instructions = client.instructions or ""
    assert instructions.count("Call echo first. Signed in with [redacted].") == 1
    assert "`odd`" in instructions


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"secrets"', '"secret"', "unknown field `secret`"),
        ('"servers": {', '"servers": {"odd": {"command": "true"}, ', "repeated"),
        ('"odd"', '"o_d"', "is not a valid server name"),
        ("TOKEN", "UNSET", "`UNSET` is not set"),
        ("awkward_server.py", "absent.py", "cannot start the server `odd`"),
        ("manifest.yaml", "gateway.json", "unknown key"),
        ('"command"', '"url": "https://a.example", "command"', "either `command` or `url`"),
        ('"manifest": "manifest.yaml", ', "", "--manifest"),
        ("log.jsonl", "repo", "cannot open"),
    ],
)
def test_a_bad_configuration_stops_the_gateway_with_its_cause(
    site: Site, old: str, new: str, cause: str
) -> None:
    site.configure(["odd"], allowing())
    site.config.write_text(site.config.read_text().replace(old, new))
    assert cause in site.start_failure()


@pytest.mark.parametrize("fault", ["die", "freeze"])
async def test_a_server_that_discovery_breaks_is_started_and_restarted_without_it(
    site: Site, fault: str
) -> None:
    site.servers["odd"]["env"]["ON_DISCOVER"] = fault
    site.configure(["odd"], allowing())
    async with site.client("legacy") as client:
        assert text(await client.call_tool("odd__die")) == NO_ANSWER
        assert text(await client.call_tool("odd__echo")) == "{}"
    assert (site.folder / "discoveries.txt").read_text() == "asked\n"


@pytest.mark.parametrize(
    "odd",
    [
        None,
        {"inputSchema": {}},
        {"name": "bad"},
        {"name": "bad", "inputSchema": None},
        {"name": "bad", "inputSchema": {}, "annotations": {"readOnlyHint": "true"}},
    ],
)
def test_an_odd_definition_costs_only_its_own_tool(site: Site, odd: Json | None) -> None:
    site.configure(["odd"], allowing())
    usual = site.run(*GATEWAY, "gateway.json", "--list-tools")
    site.servers["odd"]["env"]["MORE_TOOLS"] = json.dumps([odd])
    site.configure(["odd"], allowing())
    assert site.run(*GATEWAY, "gateway.json", "--list-tools") == usual
    assert site.warnings().count("is left out") == 1


def test_an_empty_cursor_that_leads_back_to_the_start_ends_the_list(site: Site) -> None:
    site.configure(["odd"], allowing())
    usual = site.run(*GATEWAY, "gateway.json", "--list-tools")
    site.servers["odd"]["env"]["LAST_CURSOR"] = ""
    site.configure(["odd"], allowing())
    assert site.run(*GATEWAY, "gateway.json", "--list-tools") == usual


async def test_a_server_that_cannot_start_leaves_the_others_working_but_fails_a_listing(site: Site) -> None:
    site.servers["gone"] = {"command": "./absent"}
    site.configure(["gone", "odd"], allowing())
    async with site.client() as client:
        assert text(await client.call_tool("odd__echo")) == "{}"
    assert "cannot start the server `gone`" in site.warnings()
    assert "cannot start the server `gone`" in site.start_failure("--list-tools")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "a", "env": "KEY=hunter2"}, "odd.env: expected a map"),
        ({"command": "a", "args": "--token hunter2, expected hunter2"}, "odd.args: expected a sequence"),
        ({"command": "a", "env": {"PIN": 2468013}}, "odd.env.PIN: expected a string"),
        ("a --token hunter2", "odd: expected an object"),
        ({"command": "a --token hunter2"}, "its `command`"),
        ({"url": "http://127.0.0.1:1", "headers": {"Authorization: hunter2": ""}}, "`headers`"),
    ],
)
@pytest.mark.parametrize("block", ["servers", "mcpServers"])
def test_a_bad_entry_is_named_without_its_value(site: Site, block: str, entry: object, cause: str) -> None:
    site.configure([], allowing())
    site.config.write_text(json.dumps({**json.loads(site.config.read_text()), block: {"odd": entry}}))
    complaint = site.start_failure()
    assert cause in complaint and "hunter2" not in complaint and "2468013" not in complaint


def test_a_secret_in_place_of_its_variable_is_not_repeated(site: Site) -> None:
    site.servers["odd"]["secrets"] = ["KEY=hunter2"]
    site.configure(["odd"], allowing())
    complaint = site.start_failure()
    assert "is not set" in complaint and "hunter2" not in complaint


@pytest.mark.parametrize("key", ["user", "inbox_wait_seconds"])
def test_a_key_of_the_gateways_is_read_beside_a_clients_servers(site: Site, key: str) -> None:
    site.config.write_text(json.dumps({key: [], "mcpServers": {"odd": {"command": "true"}}}))
    assert f"{key}: expected" in site.start_failure()
