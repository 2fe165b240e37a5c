"""A researcher's own attention layer, with a setting of its own, inside the start-conditioned BiDAF."""

import torch
from torch import nn

from squadtune import Sweep, build_model, loguniform


class CosineAttention(nn.Module):
    """Context states [B, T, D] and question states [B, Q, D], with their masks, to [B, T, width]."""

    def __init__(self, width, settings):
        super().__init__()
        self.sharpness = settings.own["sharpness"]
        self.width = 3 * width

    def forward(self, context, question, context_mask, question_mask):
        cosines = nn.functional.normalize(context, dim=-1) @ nn.functional.normalize(question, dim=-1).mT
        weights = (self.sharpness * cosines).masked_fill(~question_mask[:, None], -torch.inf).softmax(-1)
        found = weights @ question
        return torch.cat([context, found, context * found], dim=-1)


def build(settings, lexicon):
    return build_model(settings, lexicon, attention=CosineAttention)


sweep = Sweep(
    "own_attention",
    model=build,
    own={"sharpness": 10.0},
    space={"sharpness": loguniform(1, 100), "lr": loguniform(3e-4, 1e-2)},
    trials=24,
)

if __name__ == "__main__":
    sweep.main()
