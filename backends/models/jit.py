"""Functions under `jax.jit`, whose traces keep the weights and modes that they closed over."""

from contextlib import AbstractContextManager

import jax

from causalcheck.backends.models.graph import Graph
from causalcheck.backends.models.parts import Part
from causalcheck.backends.models.tracing import Recorder
from causalcheck.specs.models.model import Setting

_cache_key = jax.make_user_context(default_value=None)


class Jit(Part):
    """Each setting gets traces of its own. None is then stale, and the user's calls meet none of ours."""

    def __init__(self, graph: Graph) -> None:
        self._owner = object()

    def passing(self, setting: Setting, *, record: bool) -> AbstractContextManager[object]:
        return _cache_key((self._owner, setting.mode == "train", setting.lively))

    def tracing(self, recorder: Recorder) -> AbstractContextManager[object]:
        return jax.disable_jit()


part = Jit
