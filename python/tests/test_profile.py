import json
import threading
import time

import pytest
import torch
import transformers
from torch import nn

import loadtest_torch
from loadtest_torch import clocks, recorder
from loadtest_torch.__main__ import main


def generation(model, batch=1, prompt=10, output=6, **settings):
    ids = torch.ones(batch, prompt, dtype=torch.long, device=model.device)
    settings |= {"min_new_tokens": output, "max_new_tokens": output, "do_sample": False, "pad_token_id": 0}
    return lambda: model.generate(ids, attention_mask=torch.ones_like(ids), **settings)


def profiled(model, run):
    with loadtest_torch.profile(model, warmup=run) as p:
        run()
    return p.to_dict()


def by_name(items):
    return {item["name"]: item for item in items}


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


@pytest.mark.parametrize("clock", [clocks.HostClock, clocks.KernelClock])
@pytest.mark.parametrize("prompt", [1, 10])
def test_each_pass_has_one_phase_and_the_warm_up_has_none(llama, monkeypatch, clock, prompt):
    monkeypatch.setattr(recorder, "clock_for", lambda _: clock())
    phases = by_name(profiled(llama, generation(llama, batch=2, prompt=prompt))["phases"])
    assert {name: (p["passes"], p["tokens"]) for name, p in phases.items()} == {
        "prefill": (1, 2 * prompt),
        "decode": (5, 10),
    }
    for phase in phases.values():
        modules = by_name(phase["modules"])
        assert {m["calls"] for m in modules.values()} == {phase["passes"]}
        for name, want in {
            "lm_head": ("Linear", "output_head", None),
            "model.layers.3.self_attn.q_proj": ("Linear", "attention", 3),
            "model.layers.0.mlp.down_proj": ("Linear", "mlp", 0),
            "model.layers.1.post_attention_layernorm": ("LlamaRMSNorm", "norm", 1),
        }.items():
            assert (modules[name]["type"], modules[name]["kind"], modules[name]["layer"]) == want
        assert "model" not in modules
        listed = sum(m["total_ms"] for m in modules.values())
        assert listed + phase["unattributed_ms"] == pytest.approx(phase["total_ms"])


@pytest.mark.parametrize("room", [None, 64])
def test_weights_and_cache_are_exact(llama, room):
    def run():
        cache = room and transformers.StaticCache(config=llama.config, max_cache_len=room)
        generation(llama, batch=3, past_key_values=cache)()

    document = profiled(llama, run)
    assert document["weights_bytes"] == 4 * llama.num_parameters() == sum(w["bytes"] for w in document["weights"])
    assert document["kv_cache"] == {
        "bytes_per_token": 1024,
        "growth_bytes": 3 * 5 * 1024,
        "used_bytes": 3 * 15 * 1024,
        "reserved_bytes": 3 * (room or 15) * 1024,
        "layers": [{"layer": i, "bytes_per_token": 256} for i in range(4)],
    }


def test_drafted_tokens_that_are_dropped_are_not_growth(llama):
    cache = transformers.DynamicCache()
    with loadtest_torch.profile(llama) as p:
        llama(torch.ones(1, 10, dtype=torch.long), past_key_values=cache)
        llama(torch.ones(1, 4, dtype=torch.long), past_key_values=cache)
        cache.crop(-3)
        llama(torch.ones(1, 1, dtype=torch.long), past_key_values=cache)
    document = p.to_dict()
    assert [phase["passes"] for phase in document["phases"]] == [1, 2]
    assert document["kv_cache"]["growth_bytes"] == 2 * 1024


def test_a_wrapped_tensor_counts_as_what_it_stores():
    class Packed(torch.Tensor):
        def __tensor_flatten__(self):
            return ["bits"], None

    model = nn.Linear(8, 8, bias=False)
    model.register_buffer("packed", torch.zeros(100).as_subclass(Packed))
    model.packed.bits = torch.zeros(50, dtype=torch.uint8)
    assert profiled(model, lambda: model(torch.ones(8)))["weights_bytes"] == 8 * 8 * 4 + 50


def test_a_module_made_slower_is_singled_out(llama):
    llama.model.layers[2].mlp.up_proj.register_forward_pre_hook(lambda *_: time.sleep(0.05))
    decode = by_name(profiled(llama, generation(llama))["phases"])["decode"]
    assert decode["outliers"][0]["name"] == decode["modules"][0]["name"] == "model.layers.2.mlp.up_proj"
    assert decode["modules"][0]["total_ms"] >= 5 * 50


def test_gpt2_has_no_linear_layers_but_has_kinds():
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=99, n_embd=32, n_layer=2, n_head=2)).eval()
    modules = by_name(profiled(model, generation(model))["phases"][1]["modules"])
    names = ["wte", "h.1.ln_1", "h.1.attn.c_proj", "h.1.mlp.c_proj"]
    assert [modules["transformer." + name]["kind"] for name in names] == ["embedding", "norm", "attention", "mlp"]


def test_a_plain_model_on_several_threads():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    with loadtest_torch.profile(model) as p:
        threads = [threading.Thread(target=model.forward, args=(torch.ones(2, 4),)) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    document = p.to_dict()
    [phase] = document["phases"]
    assert (phase["name"], phase["passes"], document["overhead"], document["kv_cache"]) == ("unknown", 3, None, None)
    assert {m["type"]: m["calls"] for m in phase["modules"]} == {"Linear": 3, "ReLU": 3}
    assert {"no_warmup", "no_cache"} <= set(codes(document))


def test_the_model_is_left_as_it_was(llama):
    run, before = generation(llama), [dict(vars(module)) for module in llama.modules()]
    with pytest.raises(ZeroDivisionError), loadtest_torch.profile(llama):
        tokens = run()
        raise ZeroDivisionError
    assert [vars(module).keys() for module in llama.modules()] == [was.keys() for was in before]
    assert torch.equal(tokens, run())


def test_measure_gives_the_overhead_and_every_report(llama, tmp_path):
    p = loadtest_torch.measure(llama, generation(llama))
    assert all(phase["overhead"] > 0 for phase in p.to_dict()["phases"])
    assert "model.layers.*.mlp.up_proj" in p.report(top=0)
    assert "Flame graph" in p.save_html(tmp_path / "p.html").read_text(encoding="utf-8")
    assert len(json.loads(p.save(tmp_path / "p.json").read_text())["loadtest"]["passes"]) == 6


def test_misuse_names_its_remedy(llama, monkeypatch):
    with pytest.raises(loadtest_torch.ProfileError, match="never called"), loadtest_torch.profile(llama) as p:
        with pytest.raises(loadtest_torch.ProfileError, match="after the with block"):
            p.report()
    with pytest.raises(loadtest_torch.ProfileError, match="pass the original"):
        loadtest_torch.measure(torch.compile(llama, backend="eager"), generation(llama))
    p = loadtest_torch.measure(llama, generation(llama))
    monkeypatch.setenv("LOADTEST_BIN", "absent")
    with pytest.raises(loadtest_torch.ProfileError, match="LOADTEST_BIN is 'absent'"):
        p.report()


def test_the_command(llama, tmp_path, capfd):
    llama.save_pretrained(tmp_path)
    flags = ["--model", str(tmp_path), "--device", "cpu", "--output-tokens", "4"]
    assert main([*flags, "--prompt-tokens", "7", "--batch", "2", "--json", "--html", str(tmp_path / "p.html")]) == 0
    document = json.loads(capfd.readouterr().out)
    assert [(p["name"], p["tokens"]) for p in document["phases"]] == [("prefill", 14), ("decode", 6)]
    assert document["overhead"] > 0 and (tmp_path / "p.html").exists()

    assert main([*flags, "--prompt-tokens", "5000"]) == 2
    assert "the model has 2048" in capfd.readouterr().err
    assert main(["--model", str(tmp_path / "absent")]) == 2
    assert "there is no folder" in capfd.readouterr().err
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert main(flags) == 2
    assert "cannot load" in capfd.readouterr().err
