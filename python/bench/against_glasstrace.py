"""Hold loadtest_torch and glasstrace to the same yardstick: the wall time of one generate() call.

pip install glasstrace ./python && python python/bench/against_glasstrace.py [MODEL]
"""

import random
import statistics
import sys
import time

import glasstrace
import torch
from transformers import AutoModelForCausalLM

import loadtest_torch

ROUNDS, PROMPT, OUTPUT = 9, 128, 32

torch.set_num_threads(1)
name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
prompt = torch.randint(model.config.vocab_size, (1, PROMPT), generator=torch.Generator().manual_seed(1))
settings = {"min_new_tokens": OUTPUT, "max_new_tokens": OUTPUT, "do_sample": False, "pad_token_id": 0}


def generate_ms() -> float:
    start = time.perf_counter()
    model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)
    return 1000 * (time.perf_counter() - start)


def theirs() -> tuple[float, float]:
    with glasstrace.profile(model) as p:
        wall = generate_ms()
    return wall, sum(event.duration_ms for event in p.events)


def ours() -> tuple[float, float]:
    with loadtest_torch.profile(model) as p:
        wall = generate_ms()
    return wall, sum(m["total_ms"] for phase in p.to_dict()["phases"] for m in phase["modules"])


# A machine's speed drifts, so each round runs all three, in a new order.
runs = {"unprofiled": lambda: (generate_ms(), 0.0), "glasstrace": theirs, "loadtest": ours}
generate_ms()
rounds = [{tool: runs[tool]() for tool in random.sample(list(runs), len(runs))} for _ in range(ROUNDS)]
for tool in ("glasstrace", "loadtest"):
    attributed = [r[tool][1] / r[tool][0] for r in rounds]
    overhead = [r[tool][0] / r["unprofiled"][0] for r in rounds]
    print(
        f"{tool:10}  attributed {statistics.median(attributed):.1%} ({min(attributed):.1%} to {max(attributed):.1%})"
        f"  overhead {statistics.median(overhead):.2f} ({min(overhead):.2f} to {max(overhead):.2f})"
    )
