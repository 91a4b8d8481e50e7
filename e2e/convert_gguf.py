#!/usr/bin/env python3
"""Convert SmolLM2 from Hugging Face's layout to a Q8_0 GGUF, so that llama-server has a model that makes sense.

    convert_gguf.py MODEL_FOLDER out.gguf

Needs the `gguf` and `numpy` packages.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray


def tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Read a safetensors file of bfloat16, which is the upper half of a float32."""
    data = path.read_bytes()
    body = 8 + int.from_bytes(data[:8], "little")
    for name, about in json.loads(data[8:body]).items():
        if name != "__metadata__":
            start, end = about["data_offsets"]
            halves = np.frombuffer(data[body + start : body + end], dtype=np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(about["shape"])


def add_tokenizer(w: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    pieces = sorted(vocabulary, key=vocabulary.get)
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre("smollm")
    w.add_token_list(pieces)
    w.add_token_types([gguf.TokenType.CONTROL if p in special else gguf.TokenType.NORMAL for p in pieces])
    w.add_token_merges(tokenizer["model"]["merges"])
    w.add_add_bos_token(False)
    w.add_chat_template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])


def main() -> None:
    folder = Path(sys.argv[1])
    config = json.loads((folder / "config.json").read_text())
    layers, heads, kv_heads = config["num_hidden_layers"], config["num_attention_heads"], config["num_key_value_heads"]
    w = gguf.GGUFWriter(sys.argv[2], "llama")
    w.add_context_length(config["max_position_embeddings"])
    w.add_embedding_length(config["hidden_size"])
    w.add_block_count(layers)
    w.add_feed_forward_length(config["intermediate_size"])
    w.add_head_count(heads)
    w.add_head_count_kv(kv_heads)
    w.add_layer_norm_rms_eps(config["rms_norm_eps"])
    w.add_rope_freq_base(float(config["rope_theta"]))
    w.add_bos_token_id(config["bos_token_id"])
    w.add_eos_token_id(config["eos_token_id"])
    add_tokenizer(w, folder)

    names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
    for name, weights in tensors(folder / "model.safetensors"):
        own = str(names.get_name(name, try_suffixes=(".weight",)))
        if rotated := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring channels, and Hugging Face the two halves of a head.
            weights = weights.reshape(rotated, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 1:
            w.add_tensor(own, weights)
        else:
            w.add_tensor(own, gguf.quants.quantize(weights, q8), raw_dtype=q8)
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


if __name__ == "__main__":
    main()
