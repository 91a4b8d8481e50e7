"""Two ways to time calls. Both end in the events of a Chrome trace."""

import json
import tempfile
import threading
import time
from array import array
from collections.abc import Callable
from pathlib import Path
from shutil import copyfileobj
from typing import Any, Protocol, TextIO

import torch

Call = Callable[..., Any]


class Clock(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...

    def timed(self, name: str, call: Call) -> Call:
        """Wrap a call so that it leaves an event of this name."""

    def write(self, out: TextIO) -> None:
        """Write the trace's JSON object, without its opening brace."""


class HostClock:
    """For devices that have finished when a call returns. It costs far less than torch.profiler."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.events = array("Q")  # name, thread, start, end; no objects for the garbage collector to visit

    def start(self) -> None:
        self.epoch = time.perf_counter_ns()

    def stop(self) -> None:
        pass

    def timed(self, name: str, call: Call) -> Call:
        index, note, now, thread = len(self.names), self.events.extend, time.perf_counter_ns, threading.get_ident
        self.names.append(name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            start = now()
            try:
                return call(*args, **kwargs)
            finally:
                note((index, thread(), start, now()))

        return wrapper

    def write(self, out: TextIO) -> None:
        out.write('"traceEvents": [')
        for i in range(0, len(self.events), 4):
            name, thread, start, end = self.events[i : i + 4]
            event = {"ph": "X", "cat": "user_annotation", "name": self.names[name], "pid": 0, "tid": thread}
            event.update(ts=(start - self.epoch) / 1000, dur=(end - start) / 1000)
            out.write(("," if i else "") + "\n" + json.dumps(event))
        out.write("]}")


class KernelClock:
    """For CUDA. torch.profiler sees each kernel and its launch, so nothing waits for the GPU within a pass."""

    def __init__(self) -> None:
        kinds = torch.profiler.ProfilerActivity
        self.profiler = torch.profiler.profile(activities=[kinds.CPU] + [kinds.CUDA] * torch.cuda.is_available())

    def start(self) -> None:
        self.profiler.start()

    def stop(self) -> None:
        self.profiler.stop()

    def timed(self, name: str, call: Call) -> Call:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with torch.profiler.record_function(name):
                return call(*args, **kwargs)

        return wrapper

    def write(self, out: TextIO) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            self.profiler.export_chrome_trace(str(path))
            with path.open(encoding="utf-8", errors="replace") as trace:
                while trace.read(1) not in ("{", ""):
                    pass
                copyfileobj(trace, out)
