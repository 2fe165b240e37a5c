"""Layers that point at the answer. Each returns the logits of its start and of its end, both [B, T].

m [B, T, D] modelling states, g [B, T, G] attention outputs, mask [B, T].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from squadtune.models.layers import Dropout, masked_softmax
from squadtune.models.recurrent import CELLS, BiRNN, reader_of
from squadtune.settings import Settings

Logits = tuple[Tensor, Tensor]


class LinearHead(nn.Module):
    def __init__(self, m_width: int, g_width: int, settings: Settings) -> None:
        super().__init__()
        self.linear = nn.Linear(m_width, 2)

    def forward(self, m: Tensor, g: Tensor, mask: Tensor) -> Logits:
        return self.linear(m).unbind(-1)


# What the end head is told about the start probabilities p [B, T].
_CONDITIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "probability": lambda p, m: p[..., None],
    "cumulative": lambda p, m: p.cumsum(1)[..., None],
    "summary": lambda p, m: p[:, None].to(m.dtype) @ m,
}


class ConditionedHead(nn.Module):
    """A ReLU layer and a linear one for each end of the answer. The second also reads the first's result."""

    def __init__(self, m_width: int, g_width: int, settings: Settings) -> None:
        super().__init__()
        hidden = settings.hidden
        self.conditioning = settings.conditioning
        self.start = nn.Sequential(nn.Linear(m_width, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        self.end_hidden = nn.Linear(m_width, hidden)
        self.end = nn.Linear(hidden, 1)
        if self.conditioning != "none":
            # The extra columns of a layer over [m; condition], kept apart to save the concatenation.
            self.condition = nn.Linear(m_width if self.conditioning == "summary" else 1, hidden, bias=False)
            nn.init.normal_(self.condition.weight, std=m_width**-0.5)

    def forward(self, m: Tensor, g: Tensor, mask: Tensor) -> Logits:
        start = self.start(m)[..., 0]
        hidden = self.end_hidden(m)
        if self.conditioning != "none":
            hidden = hidden + self.condition(_CONDITIONS[self.conditioning](masked_softmax(start.float(), mask), m))
        return start, self.end(hidden.relu())[..., 0]


class FlowHead(nn.Module):
    """The original BiDAF's: both ends also read the attention outputs, and the end has one more recurrent layer."""

    def __init__(self, m_width: int, g_width: int, settings: Settings) -> None:
        super().__init__()
        self.rnn = BiRNN(settings.cell, m_width, settings.hidden)
        self.dropout = Dropout()
        self.attended = nn.Linear(g_width, 2)
        self.start = nn.Linear(m_width, 1)
        self.end = nn.Linear(self.rnn.width, 1)

    def forward(self, m: Tensor, g: Tensor, mask: Tensor) -> Logits:
        start, end = self.attended(g).unbind(-1)
        return start + self.start(m)[..., 0], end + self.end(self.dropout(self.rnn(m, mask)))[..., 0]


class PointerHead(nn.Module):
    """One recurrent layer reads the states twice, going on from its own last state, which attends over them."""

    def __init__(self, m_width: int, g_width: int, settings: Settings) -> None:
        super().__init__()
        self.rnn = CELLS[settings.pointer_cell](m_width, settings.hidden, batch_first=True)
        self.start_query = nn.Linear(settings.hidden, m_width)
        self.end_query = nn.Linear(settings.hidden, m_width)

    def forward(self, m: Tensor, g: Tensor, mask: Tensor) -> Logits:
        last = (mask.sum(1) - 1)[:, None, None].expand(-1, 1, self.rnn.hidden_size)
        read = reader_of(self.rnn, m)
        first_state = read(None).gather(1, last)
        second_state = read(first_state.transpose(0, 1).contiguous()).gather(1, last)
        queries = torch.cat([self.start_query(first_state), self.end_query(second_state)], dim=1)
        start, end = (queries @ m.mT).unbind(1)
        return start, end


class LinearPointerHead(nn.Module):
    def __init__(self, m_width: int, g_width: int, settings: Settings) -> None:
        super().__init__()
        self.linear = LinearHead(m_width, g_width, settings)
        self.pointer = PointerHead(m_width, g_width, settings)

    def forward(self, m: Tensor, g: Tensor, mask: Tensor) -> Logits:
        linear = self.linear(m, g, mask)
        pointed = self.pointer(m, g, mask)
        return linear[0] + pointed[0], linear[1] + pointed[1]


HEADS: dict[str, Callable[[int, int, Settings], nn.Module]] = {
    "mlp": ConditionedHead,
    "flow": FlowHead,
    "linear": LinearHead,
    "pointer": PointerHead,
    "linear-pointer": LinearPointerHead,
}
