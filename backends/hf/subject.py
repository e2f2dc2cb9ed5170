"""From a request to a model that the clauses can run."""

from typing import Any

import torch
import transformers

from causalcheck.backends.hf import build
from causalcheck.backends.hf.calls import plain_tokens
from causalcheck.backends.hf.lengths import position_limit, reach
from causalcheck.backends.hf.names import Request
from causalcheck.backends.hf.trust import guarding_hub_kernels
from causalcheck.backends.models.declare import as_model
from causalcheck.specs.errors import UsageError
from causalcheck.specs.models.model import Model
from causalcheck.specs.result import About

TINY_LENGTH = 32
"""Four times a tiny model's windows and chunks."""
CHECKPOINT_LENGTH = 128


def subject(request: Request) -> Model:
    """The model that the request names, with an example and lengths that suit its config."""
    with guarding_hub_kernels():
        model, notes = (build.tiny_model(request), []) if request.tiny else build.checkpoint(request)
    length = _length(request, model.config)
    further = reach(model.config, length)
    attention = model.config._attn_implementation
    about = About(
        summary=f"{type(model).__name__}, {model.num_parameters():,} "
        f"{'random' if request.tiny else 'pretrained'} weights, {request.dtype}, {attention} attention",
        versions={"transformers": transformers.__version__, "torch": torch.__version__},
        notes=(*notes, *further.notes),
    )
    # The plain pass has no cache, as in training. The cached path is then checked against it.
    example = {"input_ids": _tokens(model.config, 2 if request.tiny else 1, length), "use_cache": False}
    return as_model(model, example, lengths=further.lengths, about=about)


def _length(request: Request, config: Any) -> int:
    length = request.length or (TINY_LENGTH if request.tiny else CHECKPOINT_LENGTH)
    limit = position_limit(config) or length
    if request.length and length > limit:
        raise UsageError(
            f"Its config allows {limit:,} positions. Choose a shorter length, or raise that limit."
        )
    return min(length, limit)


def _tokens(config: Any, batch: int, length: int) -> torch.Tensor:
    vocab = plain_tokens(config)
    return torch.randint(vocab.start, vocab.stop, (batch, length), generator=torch.Generator().manual_seed(0))
