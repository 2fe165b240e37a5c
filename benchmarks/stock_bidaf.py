"""The rival: the start-conditioned BiDAF as PyTorch's docs would have it. Packed nn.LSTM, shuffled batches."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader

from squadtune.data.windows import cut_windows


def run_packed(lstm, x, lengths):
    """Without lengths it reads the padding too. That is far faster on a CPU, and near enough if lengths are similar."""
    if lengths is None:
        return lstm(x)[0]
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(lstm(packed)[0], batch_first=True)[0]


class StockBidaf(nn.Module):
    def __init__(self, vectors, hidden, dropout):
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(vectors)
        self.dropout = nn.Dropout(dropout)
        self.encoder = nn.LSTM(vectors.shape[1], hidden, batch_first=True, bidirectional=True)
        self.w_c = nn.Linear(2 * hidden, 1)
        self.w_q = nn.Linear(2 * hidden, 1)
        self.w_cq = nn.Parameter(torch.randn(2 * hidden) * 0.05)
        self.modelling = nn.LSTM(8 * hidden, hidden, 2, batch_first=True, bidirectional=True, dropout=dropout)
        self.start = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        self.end = nn.Sequential(nn.Linear(2 * hidden + 1, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, context, question, context_lengths, question_lengths):
        c = self.dropout(run_packed(self.encoder, self.embedding(context), context_lengths))
        q = self.dropout(run_packed(self.encoder, self.embedding(question), question_lengths))
        padding = context == 0
        s = (self.w_c(c) + self.w_q(q).mT + (c * self.w_cq) @ q.mT).masked_fill((question == 0)[:, None], -1e9)
        a = s.softmax(2) @ q
        summary = s.amax(2).masked_fill(padding, -1e9).softmax(1)[:, None] @ c
        g = self.dropout(torch.cat([c, a, c * a, c * summary], dim=2))
        m = self.dropout(run_packed(self.modelling, g, context_lengths))
        start = self.start(m)[..., 0].masked_fill(padding, -1e9)
        end = self.end(torch.cat([m, start.softmax(1)[..., None]], dim=2))[..., 0].masked_fill(padding, -1e9)
        return start, end


def collate(examples):
    contexts, questions, spans = zip(*examples, strict=True)
    lengths = [torch.tensor([len(text) for text in texts]) for texts in (contexts, questions)]
    padded = [pad_sequence(texts, batch_first=True) for texts in (contexts, questions)]
    return *padded, *lengths, torch.stack(spans)


def examples_of(split, windows):
    """Each window as (context, question, span) tensors."""
    ids = torch.tensor(split.tokens.ids, dtype=torch.long)
    columns = windows.context_first, windows.context_length, windows.question_first, windows.question_length
    return [
        (ids[c : c + c_length], ids[q : q + q_length], torch.tensor(span - 1))
        for c, c_length, q, q_length, span in zip(*columns, windows.span, strict=True)
    ]


def training_examples(corpus, settings):
    """The windows that hold an answer."""
    windows = cut_windows(corpus.train, corpus.lexicon, settings)
    return [
        example for example, span in zip(examples_of(corpus.train, windows), windows.span, strict=True) if span.any()
    ]


def epoch_of_batches(examples, size, similar_lengths):
    order = torch.randperm(len(examples)).tolist()
    if similar_lengths:
        order.sort(key=lambda row: len(examples[row][0]))
    batches = [order[first : first + size] for first in range(0, len(order), size)]
    return [batches[place] for place in torch.randperm(len(batches))]


def training_steps(model, examples, settings, device, similar_lengths=False, packs=True, half=False):
    """Trains for ever, yielding each step's number of examples."""
    device = torch.device(device)
    optimizer = torch.optim.Adam(model.parameters(), settings.lr, weight_decay=2 * settings.l2)
    while True:
        batches = epoch_of_batches(examples, settings.batch_size, similar_lengths)
        loader = DataLoader(examples, batch_sampler=batches, collate_fn=collate)
        for context, question, context_lengths, question_lengths, spans in loader:
            lengths = (context_lengths, question_lengths) if packs else (None, None)
            with torch.autocast(device.type, torch.bfloat16, enabled=half):
                logits = [each.float() for each in model(context.to(device), question.to(device), *lengths)]
            loss = sum(map(nn.functional.cross_entropy, logits, spans.to(device).T))
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            optimizer.step()
            yield len(context)
