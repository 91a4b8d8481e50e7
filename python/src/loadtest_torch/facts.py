"""The shapes and sizes that go into a recording's notes. internal/profile/trace/notes.go reads them."""

import timeit
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn


def stored_tensors(value: Any) -> Iterator[torch.Tensor]:
    """The tensors that hold the bytes. A quantized one wraps them, and gives the size that it would have unpacked."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from stored_tensors(item)
    elif hasattr(value, "__tensor_flatten__"):
        yield from stored_tensors([getattr(value, name) for name in value.__tensor_flatten__()[0]])
    elif isinstance(value, torch.Tensor):
        yield value


def describe_modules(modules: list[tuple[str, nn.Module]]) -> list[dict[str, Any]]:
    """A module's weights are what it saves, since quantized layers keep theirs outside the parameters."""
    described, alive = [], []  # some are made on asking, and a freed one's address would be used again
    for name, module in modules:
        saved: dict[str, Any] = {}
        module._save_to_state_dict(saved, "", True)
        own = list(stored_tensors(list(saved.values())))
        alive += own
        tensors = [{"id": t.data_ptr() or id(t), "bytes": t.nbytes, "dimensions": t.dim()} for t in own]
        described.append({"name": name, "type": type(module).__name__, "tensors": tensors})
    return described


def memory_speed() -> float:
    """The bytes per second at which PyTorch's threads read more memory than most caches hold, at best."""
    memory = torch.ones(64 << 20, dtype=torch.float32, device="cpu")
    return memory.nbytes / min(timeit.repeat(memory.sum, number=1, repeat=5))


def describe_model(model: nn.Module, device: torch.device) -> dict[str, Any]:
    types = sorted({str(p.dtype).removeprefix("torch.") for p in model.parameters()})
    return {
        "model": str(getattr(model, "name_or_path", "") or type(model).__name__),
        "description": " ".join([type(model).__name__, *types]),
        "engine": f"PyTorch {torch.__version__}",
        "device": f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type,
        "threads": torch.get_num_threads() if device.type == "cpu" else 0,
    }


def describe_input(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """How many sequences a pass is given, how many new tokens each has, and how many are cached."""
    named = ("decoder_input_ids", "decoder_inputs_embeds", "input_ids", "inputs_embeds")
    candidates = (*map(kwargs.get, named), *args, *kwargs.values())
    first = next((c for c in candidates if isinstance(c, torch.Tensor)), None)
    shape = () if first is None else first.shape[:-1] if first.is_floating_point() else (1, *first.shape)[-2:]
    batch, length = shape if len(shape) == 2 else (0, 0)
    cache, cached = kwargs.get("past_key_values"), 0
    if cache is not None and hasattr(cache, "get_seq_length"):
        cached = int(cache.get_seq_length())
    elif layers := describe_cache(cache):
        cached = layers[0]["positions"]
    return {"batch": batch, "length": length, "cached": cached}


def describe_output(output: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    logits = getattr(output, "logits", None)
    cache = getattr(output, "past_key_values", None)
    return {
        "logits": logits.shape[1] if isinstance(logits, torch.Tensor) and logits.dim() == 3 else 0,
        "cache": describe_cache(kwargs.get("past_key_values") if cache is None else cache),
    }


def describe_cache(cache: Any) -> list[dict[str, int]] | None:
    """Each tensor of keys or values in a transformers Cache, or in a sequence of (keys, values) by layer."""
    cache = getattr(cache, "self_attention_cache", cache)
    if "Quant" in type(cache).__name__:  # its keys and values are only the tokens not yet packed
        return None
    if hasattr(cache, "layers"):
        cache = [(getattr(layer, "keys", None), getattr(layer, "values", None)) for layer in cache.layers]
    if not isinstance(cache, list | tuple):
        return None
    return [
        {"layer": layer, "bytes": t.nbytes, "batch": t.shape[0], "positions": t.shape[2]}
        for layer, pair in enumerate(cache)
        if isinstance(pair, list | tuple)
        for t in pair[:2]
        if isinstance(t, torch.Tensor) and t.dim() == 4 and t.numel() > 0
    ] or None
