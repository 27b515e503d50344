"""The manual's snippets load the tools, and an order goes through each. No model is called."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import Any

import pytest
from agents import Agent, FunctionTool, RunContextWrapper, set_tracing_disabled
from agents.tool_context import ToolContext
from conftest import Daemon
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

Json = dict[str, Any]

MANUAL = Path(__file__).parents[2] / "docs" / "agents.md"


@pytest.fixture
def order(daemon: Daemon, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Json:
    """A market order, with tracing off and a `pitguard` on the path that finds this daemon."""
    set_tracing_disabled(True)
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    (tmp_path / ".pitguard").symlink_to(daemon.home)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(daemon.command[0]).parent), prepend=os.pathsep)
    daemon.cli("sim", "price", "MES 12-99", "6000").check_returncode()
    return {"account": "sim", "instrument": "MES 12-99", "side": "BUY", "qty": 1}


def snippet(naming: str) -> Json:
    """What the manual's Python snippet that has this text defines."""
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    [code] = [block for block in blocks if naming in block]
    defined: Json = {"__name__": "snippet"}
    exec(code, defined)
    return defined


async def call_strictly(tool: FunctionTool, arguments: Json) -> Json:
    """Sends every argument, as a model in strict mode must, with null for those that are unset."""
    schema = tool.params_json_schema
    assert set(schema["required"]) == set(schema["properties"])
    for name in schema["properties"].keys() - arguments.keys():
        assert {"type": "null"} in schema["properties"][name]["anyOf"]
    sent = json.dumps(dict.fromkeys(schema["properties"]) | arguments)
    context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments=sent)
    answer: Json = json.loads((await tool.on_invoke_tool(context, sent))["text"])
    return answer


def test_the_openai_agents_sdk_places_a_market_order_in_strict_mode(order: Json) -> None:
    manual = snippet("from agents import")

    async def session() -> None:
        agent: Agent[None] = manual["agent"]
        async with manual["pitguard"] as server:
            loaded = await agent.get_mcp_tools(RunContextWrapper(None))
            tools = {it.name: it for it in loaded if isinstance(it, FunctionTool)}
            assert len(tools) == len(await server.list_tools())
            # The SDK silently gives up strict mode for a schema that it cannot convert.
            assert [name for name, tool in tools.items() if not tool.strict_json_schema] == []

            filled = await call_strictly(tools["place_order"], order)
            assert (filled["status"], filled["filled_qty"]) == ("FILLED", 1)
            refused = await call_strictly(tools["place_order"], order | {"qty": 0})
            assert refused["reason_code"] == "INVALID_QTY"

    asyncio.run(session())


async def call(tool: BaseTool, arguments: Json) -> Json:
    message = await tool.ainvoke({"type": "tool_call", "id": "1", "args": arguments})
    assert isinstance(message, ToolMessage)
    answer: Json = json.loads(message.text)
    return answer


def test_langchain_places_a_market_order_and_reads_a_refusal(order: Json) -> None:
    manual = snippet("from langchain_mcp_adapters")

    async def session() -> None:
        tools = {tool.name: tool for tool in await manual["load_tools"]()}
        filled = await call(tools["place_order"], order | {"limit_price": None})
        assert (filled["status"], filled["filled_qty"]) == ("FILLED", 1)
        refused = await call(tools["place_order"], order | {"qty": 10})
        assert refused["reason_code"] == "MAX_CONTRACTS_PER_ORDER"

    asyncio.run(session())
