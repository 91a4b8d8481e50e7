import os
import subprocess
from pathlib import Path

import pytest
import torch
import transformers


@pytest.fixture(scope="session", autouse=True)
def loadtest(tmp_path_factory):
    """The program that LOADTEST_BIN names, for a machine without Go, or else one built from this source."""
    binary = os.environ.get("LOADTEST_BIN")
    if not binary:
        binary = tmp_path_factory.mktemp("bin") / "loadtest"
        subprocess.run(["go", "build", "-o", binary, "./cmd/loadtest"], cwd=Path(__file__).parents[2], check=True)
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOADTEST_BIN", str(binary))
        yield binary


@pytest.fixture
def llama():
    """Four layers with two KV heads of 16, in float32: 256 bytes of cache for a token in a layer."""
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=100, num_hidden_layers=4, tie_word_embeddings=True, **sizes)
    return transformers.LlamaForCausalLM(config).eval()
