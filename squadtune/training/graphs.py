"""CUDA graphs and compilation, which take Python and most kernel launches out of a training step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

from squadtune.models.attention import BidafAttention, DotAttention, SelfAttention
from squadtune.models.embeddings import CharacterCNN, Highway
from squadtune.models.heads import ConditionedHead
from squadtune.models.layers import Dropout

_WORTH_FUSING = BidafAttention, DotAttention, SelfAttention, CharacterCNN, Highway, ConditionedHead, Dropout


class Graphed:
    """Calls a function of tensors that returns nothing, through one CUDA graph for each set of shapes."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._stream, self._pool = function, torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._captured: dict[tuple, tuple[torch.cuda.CUDAGraph, list[torch.Tensor]]] = {}

    def __call__(self, *arguments: Any) -> None:
        tensors = tree_leaves(arguments)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes in self._captured:
            graph, inputs = self._captured[shapes]
            for target, source in zip(inputs, tensors, strict=True):
                target.copy_(source)
            graph.replay()
            return
        # The first call does the work and warms up the stream. Capturing then records it without running it.
        kept = tree_map(torch.clone, arguments)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function(*kept)
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
            self._function(*kept)
        self._captured[shapes] = graph, tree_leaves(kept)


def _compile_for_training(module: nn.Module) -> None:
    plain, compiled = module.forward, torch.compile(module.forward, dynamic=True)
    module.forward = lambda *inputs: (compiled if module.training else plain)(*inputs)


def fuse(model: nn.Module) -> None:
    """Compiles the parts that are mostly element-wise. A part that fails to compile runs as it is."""
    torch._dynamo.config.suppress_errors = True
    for module in model.children():
        if isinstance(module, _WORTH_FUSING):
            _compile_for_training(module)
        else:
            fuse(module)
