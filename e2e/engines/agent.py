"""Agents with parallel sub-agents, written with OpenAI's own client, for the test of `loadtest record`.

Each plans, hands the plan to three sub-agents of two steps, joins their findings, and sums up. The tools' results are
source code and JSON, whose tokens are unlike those of prose.
"""

import argparse
import asyncio
import inspect
import json
import random
import uuid
from typing import Any

from openai import AsyncOpenAI

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("--agents", type=int, default=4)
parser.add_argument("--size", type=int, default=2000, help="characters in a system prompt or a tool's result")
parser.add_argument("--reply", type=int, default=60, help="the most tokens in a reply")
parser.add_argument("--usage", action="store_true", help="ask for usage in the streams")
parser.add_argument("--tools", action="store_true", help="have each sub-agent call a tool")
options = parser.parse_args()

client = AsyncOpenAI(base_url=options.url + "/v1", api_key="sk-not-to-be-recorded", max_retries=0)
SOURCE = inspect.getsource(argparse)
RUN = uuid.uuid4().hex  # so that a run finds nothing of the one before in the cache
USAGE: dict[str, Any] = {"stream_options": {"include_usage": True}} if options.usage else {}
PATH = {"path": {"type": "string", "enum": ["a.py", "b.py"]}}
FILE = {"type": "object", "properties": PATH, "required": ["path"], "additionalProperties": False}
READ: dict[str, Any] = {
    "tools": [{"type": "function", "function": {"name": "read", "strict": True, "parameters": FILE}}],
    "tool_choice": {"type": "function", "function": {"name": "read"}},
}
ANSWER = {**READ, "tool_choice": "none"}


def code(rng: random.Random) -> str:
    start = rng.randrange(len(SOURCE) - options.size)
    return SOURCE[start : start + options.size]


def listing(rng: random.Random) -> str:
    files = [{"path": f"src/{rng.getrandbits(24):x}.py", "bytes": rng.randrange(99999)} for _ in range(options.size)]
    return json.dumps(files)[: options.size // 2]


def opening(role: str) -> list[Any]:
    return [{"role": "system", "content": f"{RUN} You are the {role}. {code(random.Random(role))}"}]


async def ask(model: str, history: list[Any], text: str, rng: random.Random, **fields: Any) -> str:
    """Sends the text as the result of the last reply's call, if that made one, and otherwise as the user's."""
    await asyncio.sleep(rng.uniform(0.1, 0.4))  # a tool's own time
    calls = history[-1].get("tool_calls")
    speaker = {"role": "tool", "tool_call_id": calls[0]["id"]} if calls else {"role": "user"}
    history.append({**speaker, "content": text})
    limit = 2 * options.reply if fields else rng.randint(options.reply // 2, options.reply)
    stream = await client.chat.completions.create(
        model=model, messages=history, max_tokens=limit, stream=True, **USAGE, **fields
    )
    deltas = [chunk.choices[0].delta async for chunk in stream if chunk.choices]
    reply = "".join(delta.content or "" for delta in deltas)
    history.append({"role": "assistant", "content": reply})
    if parts := [part for delta in deltas for part in delta.tool_calls or [] if part.index == 0]:
        function = {"name": "read", "arguments": "".join(part.function.arguments or "" for part in parts)}
        history[-1]["tool_calls"] = [{"id": parts[0].id, "type": "function", "function": function}]
    return reply


async def sub_agent(model: str, task: str) -> str:
    rng, history = random.Random(task), opening("worker")
    await ask(model, history, task, rng, **(READ if options.tools else {}))
    return await ask(model, history, "The file has:\n" + code(rng), rng, **(ANSWER if options.tools else {}))


async def agent(model: str, number: int) -> None:
    rng, history = random.Random(number), opening("planner")
    await asyncio.sleep(number)
    plan = await ask(model, history, f"Ticket {number}: plan a review of these files.\n{listing(rng)}", rng)
    findings = await asyncio.gather(*(sub_agent(model, f"Do part {part} of this plan: {plan}") for part in range(3)))
    await ask(model, history, "The workers found:\n" + json.dumps(findings), rng)
    await ask(model, history, "Sum up, with these files in mind.\n" + listing(rng), rng)


async def main() -> None:
    model = (await client.models.list()).data[0].id
    await asyncio.gather(*(agent(model, number) for number in range(options.agents)))


asyncio.run(main())
