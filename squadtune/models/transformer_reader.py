"""The models that fine-tune a pretrained encoder on the question and the context together.

B batch, T context positions, L the length of the joined sequence, E encoder width.
"""

import copy
import inspect
from collections.abc import Callable

import torch
from torch import Tensor, nn

from squadtune.data.batches import Batch
from squadtune.data.text.encoders import SPAN_TRANSFORM, Encoder
from squadtune.models.cpu_encoder import cpu_attention, in_bfloat16, use_cheap_dropout
from squadtune.models.heads import LinearHead, Logits
from squadtune.settings import Settings

# Every layer of these attends to every token. ModernBERT's do not, and DeBERTa builds its mask in its own way.
_BUILT_LIKE_BERT = {"albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}


def is_replayable(encoder: Encoder | None) -> bool:
    """Whether it takes a ready attention mask, never waits for the GPU, and has all its dropout in nn.Dropout."""
    return encoder is not None and encoder.config["model_type"] in _BUILT_LIKE_BERT


class TransformerReader(nn.Module):
    def __init__(self, settings: Settings, encoder: Encoder, head: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.encoder = encoder.network(settings.dropout)
        use_cheap_dropout(self.encoder)
        self.head = head(encoder.width, encoder.width, settings)
        if encoder.span_head and isinstance(self.head, LinearHead):
            self.head.linear.load_state_dict({name: torch.tensor(array) for name, array in encoder.span_head.items()})
        self.layout = encoder.layout
        self._is_in_bfloat16 = False
        self.has_transform = encoder.has_transform
        self.window = settings.window
        self.takes_ready_mask = is_replayable(encoder) and self.encoder.config._attn_implementation == "sdpa"
        self.padding = encoder.config.get("pad_token_id") or 0
        takes_types = "token_type_ids" in inspect.signature(self.encoder.forward).parameters
        self.typed = takes_types and self.layout.question_type != self.layout.context_type
        specials = self.layout.before + self.layout.between + self.layout.after
        self.register_buffer("specials", torch.tensor(specials), persistent=False)

    def set_dropout(self, rate: float) -> None:
        for module in self.encoder.modules():
            if isinstance(module, nn.Dropout):
                module.p = rate
            elif isinstance(getattr(module, "attention_dropout", None), float):  # As ModernBERT keeps it.
                module.attention_dropout = rate

    def forward(self, batch: Batch) -> Logits:
        inputs, context_begins = self.join(batch)
        on_cpu = context_begins.is_cpu
        # A batch has few of the vocabulary's pieces, and zeroing a gradient for all of them takes much of a step.
        self.encoder.get_input_embeddings().sparse = on_cpu and self._has_dense_gradient()
        if self.takes_ready_mask:
            # Given a [B, L] mask, transformers would wait for the GPU to learn whether any token is padding.
            inputs["attention_mask"] = inputs["attention_mask"].bool()[:, None, None]
            gains_by_ours = on_cpu and (self.training or self._is_in_bfloat16)
            self.encoder.config._attn_implementation = cpu_attention() if gains_by_ours else "sdpa"
        states = self.encoder(**inputs).last_hidden_state
        # The first token, [CLS], takes position 0: "no answer here".
        position = torch.arange(batch.context.mask.shape[1], device=states.device)
        places = (context_begins + position - 1) * (batch.context.mask & (position > 0))
        m = states.gather(1, places[..., None].expand(-1, -1, states.shape[-1]))
        if self.has_transform:
            m = self.encoder.get_submodule(SPAN_TRANSFORM)(m)
        if self._is_in_bfloat16:
            m = m.float()
        return self.head(m, m, batch.context.mask)

    def to_answer_in_bfloat16(self) -> "TransformerReader":
        """A copy for a CPU that has that type. The head stays in float32, so that its logits do not tie."""
        if not self.takes_ready_mask:
            return self
        reader = copy.deepcopy(self, {id(self.encoder): in_bfloat16(self.encoder)})
        reader._is_in_bfloat16 = True
        return reader

    def _has_dense_gradient(self) -> bool:
        """The optimiser's, to which a sparse one is added."""
        return self.encoder.get_input_embeddings().weight.grad is not None

    def join(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """The encoder's inputs [B, L], and where each context begins in them [B, 1]."""
        context = batch.context
        question = batch.question
        layout = self.layout
        sizes = [len(layout.before), len(layout.between), len(layout.after)]
        before, between, after = self.get_buffer("specials").expand(len(context.ids), -1).split(sizes, dim=1)
        ids = torch.cat([before, question.ids, between, context.ids[:, 1:], after], dim=1)
        real = torch.cat([before >= 0, question.mask, between >= 0, context.mask[:, 1:], after >= 0], dim=1)
        # Reading the longest row's length would make a GPU wait, so there the context comes padded to it.
        width = int(real.sum(1).max()) if real.is_cpu else min(context.ids.shape[1], self.window)
        order = (~real).argsort(dim=1, stable=True)[:, :width]
        real = real.gather(1, order)
        inputs = {"input_ids": ids.gather(1, order).masked_fill(~real, self.padding), "attention_mask": real.long()}
        context_begins = sizes[0] + question.mask.sum(1, keepdim=True) + sizes[1]
        if self.typed:
            in_context = torch.arange(real.shape[1], device=real.device) >= context_begins
            inputs["token_type_ids"] = torch.where(in_context, layout.context_type, layout.question_type)
        return inputs, context_begins
