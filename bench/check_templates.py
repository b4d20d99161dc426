#!/usr/bin/env python3
"""Compares baton's chat templates with jinja2's, as transformers sets it up, byte for byte."""

import argparse
import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

Json = dict[str, Any]

PARAMETERS = {
    "city": {"type": "string", "description": 'A city\'s name, such as "Zürich" <or> 東京'},
    "days": {"type": "integer", "description": "How many", "default": 1, "minimum": 0.5},
    "unit": {"type": "string", "description": "The scale", "enum": ["°C", "°F"]},
    "hours": {"type": "array", "description": "When", "items": {"type": "number"}},
    "options": {
        "type": "object",
        "description": "More",
        "properties": {"exact": {"type": "boolean", "description": "No rounding"}},
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Looks it up.\nBe brief.",
            "parameters": {"type": "object", "properties": properties, "required": required},
        },
    }
    for name, properties, required in [("weather", PARAMETERS, ["city"]), ("clock", {}, [])]
]
ARGUMENTS = {"city": 'Zü"rich\n', "days": 2, "hours": [1.5, 1e-7], "options": {"exact": True}}


def say(role: str, content: str | None, **more: Any) -> Json:
    return {"role": role, "content": content, **more}


def calling(count: int, content: str | None, arguments: Any, **more: Any) -> list[Json]:
    ids = [f"call0000{i}" for i in range(count)]
    function = {"name": "weather", "arguments": arguments}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    results = [say("tool", '{"°C": 21}', tool_call_id=id, name="weather") for id in ids]
    return [say("assistant", content, tool_calls=calls, **more), *results]


def cases() -> list[Json]:
    ask = say("user", "  What's the weather\tin 東京? 🌦 {{ x }}\u00a0\n")
    again = say("user", "And tomorrow?")
    conversations = [
        [ask],
        [ask, say("assistant", " Mild.\n"), again],
        [ask, say("assistant", "Mild.")],
        [ask, say("assistant", "<think>\nHm.\n</think>\n\nMild."), again],
        [ask, say("assistant", "Mild.", reasoning_content="Hm."), again],
        [ask, say("assistant", "Mild."), say("system", "Be briefer."), again],
        [ask, *calling(1, "", ARGUMENTS)],
        [ask, *calling(1, None, ARGUMENTS)],
        [ask, *calling(1, "", json.dumps(ARGUMENTS))],
        [ask, *calling(2, "Looking.", ARGUMENTS, reasoning_content="Hm.")],
        [ask, *calling(1, "", ARGUMENTS), say("assistant", "Mild."), again],
    ]
    options: list[Json] = [
        {"add_generation_prompt": True},
        {"add_generation_prompt": False},
        {"add_generation_prompt": True, "enable_thinking": False},
        {"add_generation_prompt": True, "enable_thinking": True},
    ]
    fixed = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    fixed |= {"functions": json.dumps(TOOLS), "datetime": "today"}  # FireFunction's own
    return [
        {"messages": system + messages, "tools": tools, **fixed, **option}
        for system, messages, tools, option in itertools.product(
            [[], [say("system", "Be brief.")]], conversations, [None, TOOLS, TOOLS[1:]], options
        )
    ]


def reference(source: str, variables: Json) -> Json:
    try:
        return {"text": _compile_jinja_template(source).render(**variables)}
    except Exception as error:  # noqa: BLE001 - a template can fail in any way that Python can
        return {"error": str(error)}


def difference(ours: Json, theirs: Json) -> str:
    if "error" in ours or "error" in theirs:
        return f"baton: {ours.get('error', 'renders')}; jinja2: {theirs.get('error', 'renders')}"
    at = max(len(os.path.commonprefix([ours["text"], theirs["text"]])) - 30, 0)
    return f"baton: {ours['text'][at : at + 90]!r}; jinja2: {theirs['text'][at : at + 90]!r}"


def check(driver: Path, path: Path, inputs: list[Json]) -> Counter[str]:
    output = subprocess.check_output(
        [driver, path, "/dev/stdin"], input=json.dumps(inputs).encode()
    )
    source = path.read_text()
    counts: Counter[str] = Counter()
    for variables, ours in zip(inputs, json.loads(output), strict=True):
        theirs = reference(source, variables)
        if ours.get("text") == theirs.get("text"):
            counts["same text" if "text" in ours else "both refuse"] += 1
            continue
        if not counts["different"]:
            print(f"{path.name}: {difference(ours, theirs)}")
        counts["different"] += 1
    if not counts["same text"]:
        print(f"{path.name}: nothing renders")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds *.jinja")
    parser.add_argument("--driver", type=Path, default=Path("build/bench/render_template"))
    arguments = parser.parse_args()
    inputs = cases()
    paths = sorted(arguments.folder.glob("*.jinja"))
    results = [check(arguments.driver, path, inputs) for path in paths]
    matching = sum(not counts["different"] for counts in results)
    print(f"{matching} of {len(paths)} templates match on all {len(inputs)} cases")
    print(dict(sum(results, Counter())))
    return 0 if paths and matching == len(paths) else 1


if __name__ == "__main__":
    sys.exit(main())
