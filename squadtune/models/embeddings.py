"""Words to vectors.

B batch, T words, C characters a word, D vector size.
"""

import torch
from torch import Tensor, nn

from squadtune.data.batches import Text
from squadtune.data.text.lexicon import CHARACTER_BUCKETS, Lexicon
from squadtune.models.layers import Dropout
from squadtune.settings import Settings


class CharacterCNN(nn.Module):
    """[B, T, C] to [B, T, filters]: the strongest response of each filter anywhere in the word."""

    def __init__(self, filters: int, size: int = 16, span: int = 5) -> None:
        super().__init__()
        self.characters = nn.Embedding(CHARACTER_BUCKETS, size, padding_idx=0)
        self.dropout = Dropout()
        self.filters = nn.Linear(size * span, filters)
        self.span = span

    def forward(self, characters: Tensor) -> Tensor:
        runs = self.dropout(self.characters(characters)).unfold(2, self.span, 1).flatten(3)
        return self.filters(runs).amax(2).relu()


class Highway(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width)
        self.transform = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.gate(x).sigmoid()
        return gate * self.transform(x).relu() + (1 - gate) * x


class WordEmbedding(nn.Module):
    """Text to [B, T, width]."""

    def __init__(self, settings: Settings, lexicon: Lexicon) -> None:
        super().__init__()
        self.width = size = lexicon.vector_size
        self.learned = self.features = self.characters = None
        self.highway = nn.Sequential()
        if lexicon.vocabulary:
            # Learned as a change to each word's stand-in vector, so unseen words need no special case.
            self.learned = nn.Embedding(1 + len(lexicon.vocabulary), size, padding_idx=0)
            nn.init.zeros_(self.learned.weight)
        if lexicon.encoder:
            self.features = nn.Linear(lexicon.encoder.width, size, bias=False)
            # Adam moves every weight by about lr a step, and so W · features by lr times their width, which soon
            # drowns the word vector. Dividing by the width gives the same model, with W learning at a fitting pace.
            self.feature_scale = 1 / lexicon.encoder.width if settings.in_effect().get("scale_features") else 1.0
        if settings.characters:
            self.characters = CharacterCNN(filters := min(settings.hidden, 100))
            self.width += filters
        if settings.highway:
            layers = (Highway(settings.hidden) for _ in range(settings.highway))
            self.highway = nn.Sequential(Dropout(), nn.Linear(self.width, settings.hidden, bias=False), *layers)
            self.width = settings.hidden

    def forward(self, text: Text) -> Tensor:
        x = text.vectors
        if self.learned is not None:
            x = x + self.learned(text.ids)
        if self.features is not None:
            x = x + x * (self.feature_scale * self.features(text.features.float()))
        if self.characters is not None:
            x = torch.cat([x, self.characters(text.characters)], dim=-1)
        return self.highway(x)
