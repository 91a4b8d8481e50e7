"""The test worker with a fault put in on purpose: in a large batch, a sequence reads a KV block of its neighbour's.

Use it with `--worker-cls broken_worker.BrokenWorker`. Each request still succeeds, and is no slower.
"""

from typing import Any

from torch import Tensor
from torch_worker import TorchWorker, attend
from vllm import _custom_ops

LARGE_BATCH = 6
# The first block is mostly the chat template, which all requests share.
BLOCK = 1


def attend_wrongly(*, block_table: Tensor, seq_lens: Tensor, **rest: Any) -> None:
    """Give each sequence of a large batch one block of the sequence before it."""
    batch = len(seq_lens)
    if batch >= LARGE_BATCH:
        block_table = block_table.clone()
        block_table[:batch, BLOCK] = block_table[:batch, BLOCK].roll(1)
    attend(block_table=block_table, seq_lens=seq_lens, **rest)


class BrokenWorker(TorchWorker):
    """TorchWorker, with the attention above."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _custom_ops.cpu_attention_with_kv_cache = attend_wrongly
