#!/usr/bin/env python3
"""Runs the official `openai` client against `baton serve`, streamed and not.

Text is checked on the given chat model. Tools and reasoning are checked on a model written here,
in which each token dictates the next, so that it calls a tool every time.
"""

import argparse
import itertools
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import openai
from harness import Baton, Server, even_split

TEMPLATE = """\
{%- if tools %}Call these in <tool_call></tool_call> tags: {{ tools | tojson }}{% endif %}
{%- for message in messages %}{{ message.role }}: {{ message.content or '' }}
{%- if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}
{%- if add_generation_prompt %}assistant{{ '=' if messages[-1].role == 'tool' else ':' }}
{%- endif %}"""
CALL = ["<tool_call>", '\n{"name": "wea', 'ther", "arguments": {"ci', 'ty": "Zü', 'rich"}}\n']
SCRIPTS = {
    ":": ["<think>", "Look it up.", "</think>", *CALL, "</tool_call>"],
    "=": ["It is", " sunny."],
}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]


def write_scripted_model(path: Path) -> None:
    """Its one layer adds nothing, so the head sees only the last token."""
    pieces = list(itertools.chain(*SCRIPTS.values()))
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + ["<|im_end|>", *pieces]
    end, width = 256, 320
    head = np.zeros((len(tokens), width), np.float32)
    for trigger, script in SCRIPTS.items():
        for token, following in itertools.pairwise([ord(trigger), *map(tokens.index, script), end]):
            head[following, token] = 5

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(5)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([token.replace(" ", "▁") for token in tokens])
    writer.add_token_scores([0.0] * len(tokens))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.BYTE] * 256 + [kinds.CONTROL] + [kinds.NORMAL] * len(pieces))
    writer.add_bos_token_id(end)
    writer.add_eos_token_id(end)
    writer.add_chat_template(TEMPLATE)
    writer.add_tensor("token_embd.weight", np.eye(len(tokens), width, dtype=np.float32))
    writer.add_tensor("output.weight", head)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((width, width), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def connect(server: Server) -> Any:
    """A client that checks every response against its own types."""
    url = f"http://{server.address}/v1"
    return openai.OpenAI(base_url=url, api_key="-", max_retries=0, _strict_response_validation=True)


def check(claim: str, holds: object) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        raise SystemExit(1)


def streamed(client: Any, **fields: object) -> Any:
    with client.chat.completions.stream(stream_options={"include_usage": True}, **fields) as stream:
        stream.until_done()
        return stream.current_completion_snapshot


def check_text(client: Any) -> None:
    model = client.models.list().data[0].id
    check("the model is listed", client.models.retrieve(model).id == model)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    chat = {"model": model, "messages": question, "temperature": 0, "max_completion_tokens": 40}
    whole = client.chat.completions.create(logprobs=True, top_logprobs=3, **chat)
    text, logprobs = whole.choices[0].message.content, whole.choices[0].logprobs.content
    check(f"chat answers {text!r}", "Paris" in text)
    check("its logprobs spell it", b"".join(bytes(t.bytes) for t in logprobs).decode() == text)
    again = streamed(client, **chat)
    check("a stream says the same", again.choices[0].message.content == text)
    check("its prompt is found in the cache", again.usage.prompt_tokens_details.cached_tokens)
    cut = client.chat.completions.create(stop=["Paris"], **chat).choices[0]
    check("a stop string ends it", cut.message.content.strip() == text.split("Paris")[0].strip())

    story = {"model": model, "prompt": "Once upon a time", "seed": 1, "logprobs": 2}
    told = client.completions.create(**story).choices[0]
    check("a completion's logprobs spell it", "".join(told.logprobs.tokens) == told.text)
    # The client's types leave no room for the null finish reason that OpenAI's own chunks have.
    lenient = client.with_options(_extra_kwargs={"_strict_response_validation": False})
    chunks = lenient.completions.create(stream=True, **story)
    check("a seed repeats it, streamed", "".join(c.choices[0].text for c in chunks) == told.text)
    refused = None
    try:
        client.chat.completions.create(n=2, **chat)
    except openai.BadRequestError as error:
        refused = error.param
    check("n=2 is refused by name", refused == "n")


def check_tools(client: Any) -> None:
    question = {"role": "user", "content": "How is the weather in Zürich?"}
    chat = {"model": "scripted", "messages": [question], "tools": TOOLS}
    replies = {
        "whole": client.chat.completions.create(**chat),
        "streamed": streamed(client, **chat),
    }
    for form, reply in replies.items():
        message, finish = reply.choices[0].message, reply.choices[0].finish_reason
        (call,) = message.tool_calls
        made = (finish, call.function.name, json.loads(call.function.arguments))
        check(f"{form}: the tool is called", made == ("tool_calls", "weather", {"city": "Zürich"}))
        check(f"{form}: reasoning is kept apart", message.reasoning_content == "Look it up.")
        result = {"role": "tool", "tool_call_id": call.id, "content": "sunny"}
        answer = client.chat.completions.create(**chat | {"messages": [question, message, result]})
        check(f"{form}: its result is taken", answer.choices[0].message.content == "It is sunny.")
    cut = streamed(client, max_tokens=7, **chat).choices[0]
    check(
        "a stream cut inside a call says so",
        cut.message.tool_calls and cut.finish_reason == "length",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="a trained chat model")
    model = parser.parse_args().model
    baton = Baton()
    with baton.serve(baton.cluster(model, even_split(baton.layer_count(model), 2))) as server:
        check_text(connect(server))
    scripted = baton.folder / "scripted.gguf"
    write_scripted_model(scripted)
    with baton.serve(baton.cluster(scripted, [{}])) as server:
        check_tools(connect(server))


if __name__ == "__main__":
    main()
