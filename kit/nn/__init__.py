"""Parts for models. A submission may import them; docs/nn.md describes each."""

from kit.nn.bits import digit_logits, from_bits, to_bits
from kit.nn.blocks import (
    Attention,
    Block,
    ThirdOrderAttention,
    Transformer,
    UniversalTransformer,
    masked_mean,
    mlp,
)
from kit.nn.curriculum import Curriculum, put_back
from kit.nn.decoding import contrast, contrast_adaptive, contrast_plausible, majority_vote
from kit.nn.halting import act, after, first_true, most_confident, ponder
from kit.nn.loops import Loop
from kit.nn.losses import own_loss, row_losses, rows_right
from kit.nn.optim import Averaged, Schedule, Together, adamw, muon, sam
from kit.nn.prompts import (
    ZERO,
    answer_slots,
    from_end,
    places_of,
    read_answer,
    read_fields,
    steps_needed,
    to_number,
    write_answer,
)
from kit.nn.recursion import Guidance, Recursion, Slots, State, balanced_kl, deep_supervision
from kit.nn.rest import Minimality, Stability, causality, collapse, separability

__all__ = [
    "ZERO",
    "Attention",
    "Averaged",
    "Block",
    "Curriculum",
    "Guidance",
    "Loop",
    "Minimality",
    "Recursion",
    "Schedule",
    "Slots",
    "Stability",
    "State",
    "ThirdOrderAttention",
    "Together",
    "Transformer",
    "UniversalTransformer",
    "act",
    "adamw",
    "after",
    "answer_slots",
    "balanced_kl",
    "causality",
    "collapse",
    "contrast",
    "contrast_adaptive",
    "contrast_plausible",
    "deep_supervision",
    "digit_logits",
    "first_true",
    "from_bits",
    "from_end",
    "majority_vote",
    "masked_mean",
    "mlp",
    "most_confident",
    "muon",
    "own_loss",
    "places_of",
    "ponder",
    "put_back",
    "read_answer",
    "read_fields",
    "row_losses",
    "rows_right",
    "sam",
    "separability",
    "steps_needed",
    "to_bits",
    "to_number",
    "write_answer",
]
