"""What only a GPU can show: a kernel runs after its launch has returned, and must still count for its own module."""

import json

import pytest
import torch
from test_profile import by_name, codes, generation, profiled

import loadtest_torch
from loadtest_torch.__main__ import main

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def model(llama):
    return llama.to("cuda")


def gpu_ms(call):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    call()
    start.record()
    call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def test_passes_weights_and_cache_are_as_on_a_cpu(model):
    document = profiled(model, generation(model, batch=3))
    phases = [(p["name"], p["passes"], p["tokens"]) for p in document["phases"]]
    assert phases == [("prefill", 1, 30), ("decode", 5, 15)]
    assert document["weights_bytes"] == 4 * model.num_parameters()
    assert document["kv_cache"]["bytes_per_token"] == 1024
    assert not {"host_time", "no_launch"} & set(codes(document))


def test_a_slow_kernel_counts_for_the_module_that_launched_it(model):
    def spin(*_):
        torch.cuda._sleep(20_000_000)

    model.model.layers[2].mlp.up_proj.register_forward_pre_hook(spin)
    decode = by_name(profiled(model, generation(model))["phases"])["decode"]
    slowest, second = decode["modules"][:2]
    assert slowest["name"] == decode["outliers"][0]["name"] == "model.layers.2.mlp.up_proj"
    assert slowest["total_ms"] == pytest.approx(5 * gpu_ms(spin), rel=0.1)
    assert second["total_ms"] < slowest["total_ms"] / 10


def test_the_modules_add_up_to_the_time_of_all_kernels(model, tmp_path):
    ids = torch.ones(2, 50, dtype=torch.long, device="cuda")
    with torch.no_grad(), loadtest_torch.profile(model, warmup=lambda: model(ids)) as p:
        model(ids)
    events = json.loads(p.save(tmp_path / "p.json").read_text())["traceEvents"]
    kernels_ms = sum(e["dur"] for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")) / 1000
    [phase] = p.to_dict()["phases"]
    assert phase["total_ms"] == pytest.approx(kernels_ms, rel=0.01)


def test_the_command_chooses_the_gpu(llama, tmp_path, capfd):
    llama.save_pretrained(tmp_path)
    assert main(["--model", str(tmp_path), "--output-tokens", "4", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["method"]["device"].startswith("cuda")
