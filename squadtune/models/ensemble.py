"""Several models that read the same batches, as one."""

from collections.abc import Sequence

import torch
from torch import nn

from squadtune.data.batches import Batch
from squadtune.models.heads import Logits
from squadtune.models.layers import log_probabilities


class Ensemble(nn.Module):
    """Averages the members' probabilities."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, batch: Batch) -> Logits:
        each = torch.stack([log_probabilities(member(batch), batch) for member in self.members])
        start, end = each.logsumexp(0).unbind(1)
        return start, end
