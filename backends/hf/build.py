"""Makes the transformers model that a request names: a tiny random one, or a checkpoint."""

from functools import reduce
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from causalcheck.backends.hf.keys import nearest, placed
from causalcheck.backends.hf.names import CHECKPOINT_OPTIONS, TINY_OPTIONS, Request
from causalcheck.backends.hf.special import NO_TINY_MODEL
from causalcheck.backends.hf.tiny import tiny_config
from causalcheck.backends.hf.trust import TRUST, require_trust, trusted
from causalcheck.specs.errors import UsageError

ARCHITECTURES = tuple(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)

MAX_TINY_WEIGHTS = 50_000_000
"""A tiny model has well under a million. Far more means that a size was not shrunk, or was mistyped."""
ZERO_REDRAW = 0.1
"""The spread given to weights that start at zero. Left so, a router or an indexer ranks nothing but ties."""


def validate_architecture(architecture: str) -> None:
    """Raises `UsageError`, with the nearest names, unless it has a causal language model."""
    if architecture not in ARCHITECTURES:
        advice = nearest(architecture.lower(), ARCHITECTURES) or "Name its model_type, as in hf-tiny:llama."
        if "+" in architecture:
            advice = "A setting is written +KEY=VALUE."
        raise UsageError(
            f"transformers {transformers.__version__} has no causal language model {architecture!r}. {advice}"
        )


def tiny_settings(request: Request) -> dict[tuple[str, ...], Any]:
    """The request's config values by their paths. Raises `UsageError` for a key that the config lacks."""
    if not request.config:
        return {}
    return placed(tiny_config(_model_class(request).config_class, {}), request.config, TINY_OPTIONS)


def tiny_model(request: Request) -> Any:
    """A small model with random weights, the same on every call."""
    if request.source in NO_TINY_MODEL:
        raise UsageError(NO_TINY_MODEL[request.source])
    cls = _model_class(request)
    config = tiny_config(cls.config_class, tiny_settings(request))
    options = _options(request, config)
    with torch.random.fork_rng(devices=[]):
        with torch.device("meta"):
            weights = cls._from_config(config, **options).num_parameters()
        if weights > MAX_TINY_WEIGHTS:
            raise UsageError(
                f"It would have {weights:,} weights, and the limit is {MAX_TINY_WEIGHTS:,}. "
                "Set smaller sizes, as in +hidden_size=32."
            )
        torch.default_generator.manual_seed(0)
        model = cls._from_config(config, **options)
        for weight in model.parameters():
            if weight.requires_grad and not weight.any():
                torch.nn.init.normal_(weight, std=ZERO_REDRAW)
    return model.eval()


def checkpoint(request: Request) -> tuple[Any, list[str]]:
    """The pretrained model, and notes on how it differs from what its author ran."""
    source = {"revision": request.revision, "trust_remote_code": trusted()}
    values = _config_file(request)
    if values.get("model_type") not in transformers.CONFIG_MAPPING and "auto_map" in values:
        require_trust("Its model is code that comes with the checkpoint")
    config = transformers.AutoConfig.from_pretrained(request.source, **source)
    if config.model_type not in ARCHITECTURES and "AutoModelForCausalLM" not in values.get("auto_map", {}):
        raise UsageError(
            f"It is a {config.model_type} model, which has no causal language model class. "
            "Load it yourself and pass it to causalcheck.assert_causal."
        )
    for (*parents, key), value in placed(config, request.config, CHECKPOINT_OPTIONS).items():
        setattr(reduce(getattr, parents, config), key, value)
    model, info = transformers.AutoModelForCausalLM.from_pretrained(
        request.source, config=config, output_loading_info=True, **source, **_options(request, config)
    )
    notes = []
    if missing := sorted(info["missing_keys"]):
        notes.append(
            f"{len(missing)} weights, such as {missing[0]}, are not in the checkpoint and are random."
        )
    if "auto_map" in values and not trusted():
        notes.append(f"transformers' own class was checked. To check the checkpoint's code, set {TRUST}=1.")
    return model, notes


def _config_file(request: Request) -> dict[str, Any]:
    try:
        return transformers.PreTrainedConfig.get_config_dict(request.source, revision=request.revision)[0]
    except OSError as error:
        if Path(request.source).exists():
            raise
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"It is not a folder in {Path.cwd()}, and the hub did not give it: {cause}"
        ) from error


def _model_class(request: Request) -> Any:
    return getattr(transformers, MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[request.source])


def _options(request: Request, config: Any) -> dict[str, Any]:
    """The keywords for building. Refuses those that would fetch a kernel from the hub and run it."""
    attention = request.attn_implementation or ""
    if "/" in attention or "flash" in attention:
        require_trust(f"transformers may fetch {attention} from the hub")
    if any(
        getattr(each, "quantization_config", None) for each in (config, config.get_text_config(decoder=True))
    ):
        require_trust("transformers may fetch kernels for its quantised weights from the hub")
    # The grouped matrix product has no float64.
    experts = request.experts_implementation or ("eager" if request.dtype == "float64" else None)
    # Given even when None, so that a checkpoint's config.json cannot choose them.
    return {
        "attn_implementation": request.attn_implementation,
        "experts_implementation": experts,
        "dtype": getattr(torch, request.dtype),
    }
