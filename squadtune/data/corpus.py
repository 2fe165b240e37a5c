"""Data made ready for one kind of model."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from squadtune.data.encoders import load_encoder
from squadtune.data.lexicon import Encoded, Lexicon, frequent_words
from squadtune.data.sources import Source
from squadtune.data.vectors import vector_size
from squadtune.settings import Settings


class InputKind(NamedTuple):
    """Models of one kind read the same corpus."""

    vector_size: int
    encoder: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        size = 0 if settings.embedding == "finetuned" else settings.vector_size
        return cls(size, "" if settings.embedding == "words" else settings.encoder)


@dataclass(frozen=True)
class Corpus:
    lexicon: Lexicon
    train: Encoded
    dev: Encoded

    @property
    def may_abstain(self) -> bool:
        return any(split.examples.label_counts["unanswerable"] for split in (self.train, self.dev))


def prepare(source: Source, kind: InputKind) -> Corpus:
    train, dev = source.splits
    encoder = load_encoder(kind.encoder) if kind.encoder else None
    if not kind.vector_size:
        lexicon = Lexicon(encoder=encoder)
    elif vectors := source.converted_vectors(kind.vector_size):
        lexicon = Lexicon(vector_size(vectors), vectors, encoder=encoder)
    else:
        lexicon = Lexicon(kind.vector_size, vocabulary=frequent_words(train), encoder=encoder)
    return Corpus(lexicon, lexicon.encode(train), lexicon.encode(dev))
