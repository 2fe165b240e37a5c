"""`torch.cuda` for the simulated GPU: its card, streams, graphs and random generator."""

import gc
import importlib
import sys
import threading
from types import SimpleNamespace

import torch

from simulated_gpu import CARDS
from simulated_gpu.libraries import Libraries, run_triton_kernel
from simulated_gpu.tensors import Factories, OnGpu, gpu, tensors_in


class Stream:
    """Work is done at once, so a stream only has to be the current one or not."""

    current = None

    def wait_stream(self, other):
        pass


DEFAULT_STREAM = Stream.current = Stream()


class OnStream:
    def __init__(self, stream):
        self.stream = stream

    def __enter__(self):
        self.before = Stream.current
        Stream.current = self.stream

    def __exit__(self, *error):
        Stream.current = self.before


class Graph:
    def __init__(self):
        self.reset()

    def reset(self):
        self.steps = []
        self.undo = []
        self.spoilt = False

    def replay(self):
        gpu.counts["replays"] += 1
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
            for compute, results in self.steps:
                for kept, new in zip(results, tensors_in(compute()), strict=False):
                    kept.copy_(new)


class Capture:
    """`torch.cuda.graph`. A spoilt capture leaves behind what torch 2.11's does: its stream, and a stuck generator."""

    def __init__(self, graph, pool=None, stream=None, capture_error_mode="global"):
        self.graph = graph
        self.on_stream = OnStream(stream)

    def __enter__(self):
        self.on_stream.__enter__()
        self.random_before = gpu.random.get_state()
        gpu.capture = self.graph
        gpu.counts["captures"] += 1
        gpu.counts["captures open to garbage collection"] += gc.isenabled()

    def __exit__(self, *error):
        gpu.capture = None
        gpu.random.set_state(self.random_before)
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            while self.graph.undo:
                tensor, before = self.graph.undo.pop()
                tensor.copy_(before)
        if self.graph.spoilt:
            gpu.random_is_stuck = True
            raise torch.AcceleratorError("CUDA error: operation failed due to a previous error during capture")
        self.on_stream.__exit__()


class DefaultGenerator:
    def clone_state(self):
        return gpu.random.get_state()

    def graphsafe_set_state(self, state):
        gpu.random.set_state(state)
        gpu.random_is_stuck = False


def properties(device=None):
    (major, minor), multiprocessors, shared_bytes = CARDS[gpu.card]
    return SimpleNamespace(
        name=f"simulated {gpu.card.upper()}",
        major=major,
        minor=minor,
        multi_processor_count=multiprocessors,
        shared_memory_per_block_optin=shared_bytes,
        total_memory=24e9,
    )


def answering(value):
    return lambda *args, **kwargs: value


CUDA_FUNCTIONS = {
    "CUDAGraph": Graph,
    "Stream": Stream,
    "_lazy_init": answering(None),
    "current_device": answering(0),
    "current_stream": lambda device=None: Stream.current,
    "default_generators": (DefaultGenerator(),),
    "device_count": answering(1),
    "empty_cache": answering(None),
    "get_device_capability": lambda device=None: CARDS[gpu.card][0],
    "get_device_name": lambda device=None: properties().name,
    "get_device_properties": properties,
    "get_rng_state": lambda device=None: gpu.random.get_state(),
    "graph": Capture,
    "graph_pool_handle": answering((0, 1)),
    "is_available": answering(True),
    "is_bf16_supported": answering(True),
    "is_current_stream_capturing": lambda: gpu.capture is not None,
    "manual_seed_all": gpu.random.manual_seed,
    "mem_get_info": answering((20e9, 24e9)),
    "set_rng_state": lambda state, device=None: gpu.random.set_state(state),
    "stream": OnStream,
    "synchronize": lambda device=None: gpu.wait_for_host("synchronize"),
}


def join_this_thread():
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    Factories().__enter__()
    Libraries().__enter__()


def join_if_tune_trains_here(*event):
    """Tune runs a function, such as the stock rival's, in a thread of its own."""
    sys.setprofile(None)
    if type(threading.current_thread()).__name__ == "RunnerThread":
        join_this_thread()


def install(card):
    gpu.card = card
    # With another device as the accelerator, autograd does not ask the driver about CUDA streams.
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("unused")
    torch._C._ensureCUDADeviceGuardSet()
    torch.backends.cudnn.enabled = False
    torch.__future__.set_overwrite_module_params_on_conversion(True)

    # These look for a real GPU when they are imported.
    importlib.import_module("torch._dynamo")
    triton = importlib.import_module("triton")

    for name, function in CUDA_FUNCTIONS.items():
        setattr(torch.cuda, name, function)
    torch._C._cuda_endAllocateToPool = answering(None)
    torch.accelerator.current_accelerator = answering(None)
    torch.Tensor.pin_memory = lambda tensor, *args: tensor
    torch.compile = lambda function, **options: function
    torch.inference_mode = torch.no_grad  # A tensor that wraps another cannot be sliced in that mode.
    torch.utils._foreach_utils._foreach_supported_types.append(OnGpu)
    triton.JITFunction.run = run_triton_kernel
    join_this_thread()
    threading.setprofile(join_if_tune_trains_here)
