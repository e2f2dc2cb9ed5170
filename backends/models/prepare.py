"""Makes a model ready to call: its example in its own framework, and its weights created."""

import copy
import sys
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from typing import Any

from causalcheck.backends.bridges import bridge_for
from causalcheck.backends.models.arrays import device_of, dtype_name, framework_of, is_a, to_numpy
from causalcheck.backends.models.example import Example
from causalcheck.backends.models.graph import explore
from causalcheck.backends.models.state import seeded
from causalcheck.specs.dtypes import DTYPES
from causalcheck.specs.errors import SubjectError
from causalcheck.specs.kernels.declaration import Framework
from causalcheck.specs.result import About
from causalcheck.specs.watch import subject_call


def callable_form(model: Any) -> Any:
    """A linen module is a definition, and needs its variables beside it."""
    return (
        import_module(f"{__package__}.linen").Applied(model) if is_a(model, "flax.linen", "Module") else model
    )


def is_applied(model: Any) -> bool:
    return is_a(model, f"{__package__}.linen", "Applied")


def framework_for(model: Any, example: Example) -> Framework:
    """That of a module, or else that of the example."""
    if is_a(model, "keras", "Layer"):
        backend = sys.modules["keras"].backend.backend()
        return "torch" if backend == "torch" else "jax" if backend == "jax" else "numpy"
    if is_a(model, "torch.nn", "Module"):
        return "torch"
    if is_applied(model) or is_a(model, "flax.nnx", "Module"):
        return "jax"
    return framework_of(example.first) or "numpy"


def in_framework(model: Any, example: Example, framework: Framework) -> Example:
    """Arrays of another framework are converted, with floats in the model's own type."""
    weights = model.parameters() if framework == "torch" and hasattr(model, "parameters") else ()
    like = next((weight for weight in weights if weight.is_floating_point()), None)
    dtype, device = ("float32", "cpu") if like is None else (dtype_name(like), device_of(like))
    varied, others = dict(example.varied), dict(example.others)
    for arrays in (varied, others) if framework_of(example.first) != framework else ():
        for path, array in arrays.items():
            floats = dtype_name(array) in DTYPES
            arrays[path] = bridge_for(framework).send(to_numpy(array), dtype if floats else None, device)
    keywords = example.mode_keywords
    if is_a(model, "keras", "Layer") and "training" not in example.nest[1]:
        # Every layer takes it, and hands it on to those inside.
        keywords = tuple({*keywords, "training"})
    return replace(example, varied=varied, others=others, mode_keywords=keywords)


def with_weights(model: Any, example: Example, axis: int) -> Any:
    """Some models create their weights in their first call. A lazy torch module does so in a copy."""
    if is_applied(model):
        first_call = model.initialise
    elif "keras" in sys.modules and any(not found.value.built for found in explore(model).keras):
        first_call = model
    elif is_a(model, "torch.nn", "Module") and import_module(f"{__package__}.torch").is_lazy(model):
        first_call = model = copy.deepcopy(model)
    else:
        return model
    args, kwargs = example.arguments(list(example.varied.values()), axis, training=False)
    try:
        with seeded(), subject_call():
            first_call(*args, **kwargs)
    except SubjectError as error:
        raise SubjectError(f"The model could not create its weights from the example: it {error}") from error
    return model


def describe(model: Any, example: Example, framework: Framework) -> About:
    subject = model.module if is_applied(model) else model
    classes = {kind.__module__.partition(".")[0] for kind in type(subject).__mro__}
    libraries = [framework, *sorted(classes & {"flax", "keras", "transformers"})]
    first = example.first
    name = getattr(subject, "__name__", type(subject).__name__)
    alike = [example.names[path] for path, array in example.others.items() if array is first]
    return About(
        summary=f"{name} on {dtype_name(first)} inputs of shape {tuple(first.shape)}",
        versions={library: version(library) for library in libraries},
        device=bridge_for(framework).device_name(device_of(first)),
        notes=(
            *(
                f"Input {each} was held fixed, so a leak from it is not seen. Add it to vary="
                for each in alike
            ),
            *(
                f"Input {example.names[path]} is the same array as {example.names[twin]}, "
                "and varied with it. Pass a copy to hold it fixed"
                for path, twin in example.twins.items()
            ),
        ),
    )
