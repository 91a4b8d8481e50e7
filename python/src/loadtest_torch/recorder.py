"""Wraps a model's modules for the length of a with block, and notes what each pass was."""

import functools
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from loadtest_torch import facts
from loadtest_torch.clocks import Call, Clock, HostClock, KernelClock
from loadtest_torch.result import Profile, ProfileError

FORMAT = 1


@contextmanager
def profile(model: nn.Module, warmup: Callable[[], object] | None = None) -> Iterator[Profile]:
    """Record every call of the model in the with block. warmup runs once before it, and is left out."""
    recorder, result = Recorder(model), Profile()
    if warmup is not None:
        recorder.warm_up(warmup)
    with recorder.recording():
        yield result
    recorder.save(result.path)


def measure(model: nn.Module, run: Callable[[], object]) -> Profile:
    """Like profile(), with the overhead too. It calls run four times: warm-up, unprofiled, profiled, unprofiled."""
    recorder, result = Recorder(model), Profile()
    recorder.warm_up(run)
    with torch.no_grad():
        recorder.time_unprofiled(run)
        with recorder.recording():
            run()
        recorder.time_unprofiled(run)
    if recorder.device.type == "cpu":
        recorder.notes["memory_bytes_per_s"] = facts.memory_speed()
    recorder.save(result.path)
    return result


def clock_for(device: torch.device) -> Clock:
    return KernelClock() if device.type == "cuda" else HostClock()


@contextmanager
def replaced(wrappers: list[tuple[nn.Module, str, Call]]) -> Iterator[None]:
    """Shadow methods on the instances, and then leave them as they were."""
    before = [vars(module).get(name) for module, name, _ in wrappers]
    for module, name, wrapper in wrappers:
        vars(module)[name] = wrapper
    try:
        yield
    finally:
        for (module, name, _), own in zip(wrappers, before, strict=True):
            if own is None:
                del vars(module)[name]
            else:
                vars(module)[name] = own


class Depth(threading.local):
    in_pass = False


class Recorder:
    def __init__(self, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"{type(model).__name__} is not a torch.nn.Module; of a pipeline, pass its .model")
        self.model, self.modules = model, list(model.named_modules())
        for name, module in self.modules:
            compiled = hasattr(module, "_orig_mod") or getattr(module, "_compiled_call_impl", None) is not None
            if compiled or isinstance(module, torch.jit.ScriptModule):
                raise ProfileError(f"{name or 'the model'} is compiled, which hides its modules; pass the original")
        self.devices = {t.device for t in (*model.parameters(), *model.buffers())}
        self.device = next((d for d in self.devices if d.type not in ("cpu", "meta")), torch.device("cpu"))
        if self.device.type not in ("cpu", "cuda", "mps"):
            raise ProfileError(f"a model on {self.device.type} cannot be timed; move it to cpu, cuda or mps")
        self.clock, self.depth, self.lock = clock_for(self.device), Depth(), threading.Lock()
        self.notes: dict[str, Any] = {"format": FORMAT, "passes": [], "unprofiled_ns": []}

    def wait(self) -> None:
        for device in self.devices:
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            elif device.type == "mps":
                torch.mps.synchronize()

    def waited_for(self, call: Call) -> Call:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            output = call(*args, **kwargs)
            self.wait()
            return output

        return wrapper

    def warm_up(self, run: Callable[[], object]) -> None:
        with torch.no_grad():
            run()
        self.notes["warmed_up"] = True

    def time_unprofiled(self, run: Callable[[], object]) -> None:
        took: list[int] = []
        forward = self.waited_for(self.model.forward)

        @functools.wraps(self.model.forward)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            self.wait()
            start = time.perf_counter_ns()
            output = forward(*args, **kwargs)
            took.append(time.perf_counter_ns() - start)
            return output

        with replaced([(self.model, "forward", wrapper)]):
            run()
        self.notes["unprofiled_ns"].append(took)

    @contextmanager
    def recording(self) -> Iterator[None]:
        # Wrapping _call_impl takes in a module's hooks, and costs less than adding one.
        # The model itself is often called by its forward.
        methods = [(module, "_call_impl" if name else "forward") for name, module in self.modules]
        wrappers = [(module, name, self.wrap(i, getattr(module, name))) for i, (module, name) in enumerate(methods)]
        self.wait()
        self.clock.start()
        start = time.perf_counter_ns()
        try:
            with replaced(wrappers):
                yield
            self.wait()
            self.notes["wall_ns"] = time.perf_counter_ns() - start
        finally:
            self.clock.stop()

    def wrap(self, index: int, call: Call) -> Call:
        on_mps, depth = self.device.type == "mps", self.depth
        timed = self.clock.timed(f"loadtest.module:{index}", self.waited_for(call) if on_mps else call)

        @functools.wraps(call)  # generate() reads the signature
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not depth.in_pass:
                return self.run_pass(timed, args, kwargs)
            if on_mps:  # what the caller has queued is not this module's work
                self.wait()
            return timed(*args, **kwargs)

        return wrapper

    def run_pass(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A pass is any outermost call, since an encoder or an adapter's base model is called by itself."""
        note = facts.describe_input(args, kwargs)
        with self.lock:
            timed = self.clock.timed(f"loadtest.pass:{len(self.notes['passes'])}", self.waited_for(call))
            self.notes["passes"].append(note)
        self.wait()
        self.depth.in_pass = True
        try:
            output = timed(*args, **kwargs)
        finally:
            self.depth.in_pass = False
        note.update(facts.describe_output(output, kwargs))
        return output

    def save(self, path: Path) -> None:
        if not self.notes["passes"]:
            raise ProfileError("the model was never called while it was profiled; run it inside the with block")
        self.notes.update(facts.describe_model(self.model, self.device))
        self.notes["modules"] = facts.describe_modules(self.modules)
        with path.open("w", encoding="utf-8") as out:
            out.write(f'{{"loadtest": {json.dumps(self.notes)},\n')
            self.clock.write(out)
