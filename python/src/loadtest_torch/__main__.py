"""Profile a Hugging Face model that generates text."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from loadtest_torch.recorder import measure
from loadtest_torch.result import find_loadtest

USAGE, UNMEASURED, INTERRUPTED = 2, 3, 130


class UsageError(Exception):
    pass


def whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}; try 8")
        return int(text)

    return parse


def output_file(*endings: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not text.lower().endswith(endings) or not Path(text).parent.is_dir():
            raise argparse.ArgumentTypeError(f"{text!r} must end in {endings[0]}, in a folder that exists")
        return text

    return parse


def parse_args(argv: list[str] | None) -> argparse.Namespace:
    p = argparse.ArgumentParser(prog="python -m loadtest_torch", description=__doc__)
    p.add_argument("--model", required=True, help="a name on the Hugging Face Hub, or a folder")
    prompt = p.add_mutually_exclusive_group()
    prompt.add_argument("--prompt", metavar="TEXT", help="the prompt, taken as it is")
    prompt.add_argument("--prompt-tokens", metavar="N", type=whole(1), default=128, help="a made-up prompt (128)")
    p.add_argument("--output-tokens", metavar="N", type=whole(1), default=32, help="the reply's length (32)")
    p.add_argument("--batch", metavar="N", type=whole(1), default=1, help="sequences in each step (1)")
    p.add_argument("--device", choices=["cpu", "cuda", "mps"], help="default: a GPU if there is one")
    p.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], help="default: float32 on CPU, else as saved")
    p.add_argument("--threads", metavar="N", type=whole(1), help="default: PyTorch's own")
    shown = p.add_mutually_exclusive_group()
    shown.add_argument("--top", metavar="N", type=whole(0), default=10, help="how many modules to print (10); 0: all")
    shown.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    p.add_argument("--html", metavar="FILE", type=output_file(".html", ".htm"), help="also write the page")
    p.add_argument("--save", metavar="FILE", type=output_file(".json"), help="keep it for loadtest profile --trace")
    return p.parse_args(argv)


def choose_device(named: str | None) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if named and not present[named]:
        raise UsageError(f"this PyTorch finds no {named} device; use --device cpu")
    return named or next(name for name, found in present.items() if found)


def load(args: argparse.Namespace) -> tuple[Any, torch.Tensor]:
    """The model and a batch of prompts, on their device."""
    device = choose_device(args.device)
    if (args.model.startswith(".") or Path(args.model).is_absolute()) and not Path(args.model).exists():
        raise UsageError(f"there is no folder {args.model!r}; check the path")
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError as error:
        raise UsageError(f"--model needs transformers ({error}); pip install transformers") from error
    try:
        dtype = args.dtype or ("float32" if device == "cpu" else "auto")
        model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype, trust_remote_code=False)
        if args.prompt is None:
            size = (args.batch, args.prompt_tokens)
            vocabulary = model.get_input_embeddings().weight.shape[0]
            prompts = torch.randint(vocabulary, size, generator=torch.Generator().manual_seed(1))
        else:
            tokenizer: Any = AutoTokenizer.from_pretrained(args.model, trust_remote_code=False)
            prompts = torch.tensor([tokenizer(args.prompt).input_ids] * args.batch)
    except Exception as error:  # the hub, safetensors and each tokenizer raise their own
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UsageError(
            f"cannot load {args.model!r}: {cause}; name a text-generation model on the Hub or in a folder "
            "(a GGUF file goes to loadtest profile --model)"
        ) from error
    if prompts.numel() == 0:
        raise UsageError("the model makes no tokens of --prompt; use other text, or --prompt-tokens")
    need, room = prompts.shape[1] + args.output_tokens, getattr(model.config, "max_position_embeddings", None)
    if room and need > room > 0:
        raise UsageError(f"this needs a context of {need} tokens, and the model has {room}; ask for fewer")
    return model.to(device), prompts.to(device)


def run(args: argparse.Namespace) -> int:
    loadtest = find_loadtest()
    if args.threads:
        torch.set_num_threads(args.threads)
    model, prompts = load(args)
    # Greedy, and never stopping early, so that every run has the same passes.
    lengths = {"min_new_tokens": args.output_tokens, "max_new_tokens": args.output_tokens}
    settings = {"do_sample": False, "num_beams": 1, "use_cache": True, "pad_token_id": 0, **lengths}
    result = measure(model, lambda: model.generate(prompts, attention_mask=torch.ones_like(prompts), **settings))
    if args.save:
        result.save(args.save)
    flags = ["--json"] if args.json else ["--top", str(args.top)]
    if args.html:
        flags += ["--html", args.html]
    return subprocess.run([loadtest, "profile", "--quiet", "--trace", result.path, *flags]).returncode


def main(argv: list[str] | None = None) -> int:
    try:
        return run(parse_args(argv))
    except (UsageError, RuntimeError, OSError) as error:  # torch raises RuntimeError when memory runs out
        print(f"loadtest_torch: {error}", file=sys.stderr)
        return USAGE if isinstance(error, UsageError) else UNMEASURED
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
