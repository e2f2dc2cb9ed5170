"""How to run any transformers model with its cache, with a padding mask and on packed documents."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from causalcheck.backends.hf.lengths import edges

# The name differs by model and by release. A wrong one is silently ignored, so the signature decides.
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state", "past_buckets_states")
SEQUENCE_NAMES = ("decoder_input_ids", "input_ids", "inputs_embeds")

ONE_TOKEN_A_CALL = ("prophetnet", "reformer")
"""These raise if a filled cache is given several tokens."""
STATE_IN_LAYERS = ("recurrent_gemma",)
"""These return no cache, and a call made to find that out would leave its state in their layers."""
WHOLE_SEQUENCE_A_CALL = ("cpmant", "xlm")
"""These are handed the whole sequence beside their cache, so they have no cached step to check."""


def is_transformers(model: object) -> bool:
    """Whether it is a `PreTrainedModel`, found out without importing transformers."""
    modeling = sys.modules.get("transformers.modeling_utils")
    return modeling is not None and isinstance(model, modeling.PreTrainedModel)


def defaults(model: Any, example: Any) -> dict[str, Any]:
    """The keywords of `assert_causal` that follow from a transformers model and its example."""
    parameters = inspect.signature(model.forward).parameters
    inputs = _named(parameters, example)
    found: dict[str, Any] = {"widening": _eager_experts}
    sequence = next((name for name in SEQUENCE_NAMES if inputs.get(name) is not None), None)
    if model.config.is_encoder_decoder and sequence != "decoder_input_ids":
        # `input_ids` feeds the encoder, which may look ahead. Labels are shifted into the decoder's input.
        if inputs.get("decoder_inputs_embeds") is not None:
            return found | {"vary": "decoder_inputs_embeds"}
        if inputs.get("labels") is not None and isinstance(example, Mapping):
            return found | {"vary": "labels", "vocab": plain_tokens(model.config)}
        return found
    if sequence is None or (sequence == "decoder_input_ids" and not model.config.is_encoder_decoder):
        return found
    if sequence != "inputs_embeds" and hasattr(model.config.get_text_config(decoder=True), "vocab_size"):
        found["vocab"] = plain_tokens(model.config)
    found["edges"] = sorted(set(edges(model.config).values()))
    if isinstance(example, Mapping):
        found["vary"] = sequence
    cache_name = next((name for name in CACHE_NAMES if name in parameters), None)
    if cache_name and model.config.model_type not in WHOLE_SEQUENCE_A_CALL and not _is_packed(inputs):
        others = {name: value for name, value in inputs.items() if name not in (sequence, "labels")}
        found["decode"] = _Decoder(sequence, others, cache_name, "cache_position" in parameters)
    if sequence != "decoder_input_ids":
        if "attention_mask" in parameters:
            found["padding"] = partial(_padded, sequence, "position_ids" in parameters)
        if "position_ids" in parameters:
            found["packing"] = partial(_packed, sequence)
    return found


def plain_tokens(config: Any) -> range:
    """The longest run of token ids with no special one in it, or all ids if no run holds two.

    A special id steers the model: RoBERTa gives a pad no position, and an image token needs an image.
    """
    text = config.get_text_config(decoder=True)
    special = {0, text.vocab_size}
    for key, value in [*vars(config).items(), *vars(text).items()]:
        if key.endswith(("token_id", "token_index", "pad_index")):
            ids = value if isinstance(value, list) else [value]
            special |= {token for token in ids if isinstance(token, int) and 0 <= token < text.vocab_size}
    longest = max((range(low + 1, high) for low, high in pairwise(sorted(special))), key=len)
    return longest if len(longest) > 1 else range(text.vocab_size)


def _named(parameters: Mapping[str, Any], example: Any) -> Mapping[str, Any]:
    if isinstance(example, Mapping):
        return example
    return dict(zip(parameters, example if isinstance(example, tuple) else (example,), strict=False))


def _is_packed(inputs: Mapping[str, Any]) -> bool:
    """Whether the example marks several documents in a row. A cache holds only one."""
    positions = inputs.get("position_ids")
    if positions is None or inputs.get("attention_mask") is not None:
        return False
    return bool((torch.as_tensor(positions).diff() != 1).any())


@dataclass(frozen=True)
class _Decoder:
    """Feeds the next tokens through the model's cache. Ours is that cache with the count of tokens in it."""

    sequence: str
    others: Mapping[str, Any]
    cache_name: str
    takes_cache_position: bool

    def __call__(self, model: Any, chunk: torch.Tensor, past: tuple[Any, int] | None) -> tuple[Any, Any]:
        cache, start = past or (None, 0)
        if start and chunk.shape[1] > 1 and model.config.model_type in ONE_TOKEN_A_CALL:
            steps = []
            for token in chunk.split(1, dim=1):
                output, past = self(model, token, past)
                steps.append(output)
            first = next(iter(output))
            return {first: torch.cat([step[first] for step in steps], dim=1)}, past
        end = start + chunk.shape[1]
        inputs = {**self._others(start, end), self.sequence: chunk, "use_cache": True, "return_dict": True}
        if start and self.takes_cache_position:
            inputs["cache_position"] = torch.arange(start, end, device=chunk.device)
        if cache is not None or model.config.model_type not in STATE_IN_LAYERS:
            output = model(**{**inputs, self.cache_name: cache})
            cache = getattr(output, self.cache_name, cache)
        if cache is None:
            from transformers import DynamicCache

            # The model returns no cache, and fills the one that it is given.
            cache = DynamicCache(config=model.config)
            output = model(**{**inputs, self.cache_name: cache})
        return output, (cache, end)

    def _others(self, start: int, end: int) -> dict[str, Any]:
        """The example's other inputs, cut to this call. A mask covers the past and the new tokens."""
        prefix = "decoder_" if self.sequence == "decoder_input_ids" else ""
        inputs = {}
        for name, value in self.others.items():
            if value is None or (start and name.startswith("pixel_")):
                continue
            if name == f"{prefix}attention_mask":
                value = value[:, :end] if value.ndim == 2 else value[..., start:end, :end]
            elif name in (f"{prefix}position_ids", f"{prefix}token_type_ids"):
                value = value[..., start:end]
            inputs[name] = value
        return inputs


def _padded(sequence: str, takes_positions: bool, model: Any, tokens: Any, mask: torch.Tensor) -> Any:
    inputs = {sequence: tokens, "attention_mask": mask.long()}
    if takes_positions:
        inputs["position_ids"] = (mask.cumsum(dim=1) - 1).clamp(min=0)
    return model(**inputs, use_cache=False)


def _packed(sequence: str, model: Any, tokens: Any, segments: torch.Tensor) -> Any:
    """Restarts `position_ids` at each document. transformers reads that only with no cache and no mask."""
    steps = torch.arange(segments.shape[1], device=segments.device).expand_as(segments)
    starts = torch.where(segments != segments.roll(1, dims=1), steps, 0).cummax(dim=1).values
    return model(**{sequence: tokens}, position_ids=steps - starts, use_cache=False)


@contextmanager
def _eager_experts(model: Any) -> Iterator[None]:
    """Runs experts one by one, since the grouped matrix product has no float64."""
    configs = {id(module.config): module.config for module in model.modules() if hasattr(module, "config")}
    before = [(config, getattr(config, "_experts_implementation", None)) for config in configs.values()]
    grouped = [(config, name) for config, name in before if name not in (None, "eager")]
    try:
        for config, _ in grouped:
            config._experts_implementation = "eager"
        yield
    finally:
        for config, name in grouped:
            config._experts_implementation = name
