"""Keras layers. Keras fixes its backend at import, so each backend gets a process."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import keras
import numpy as np
from keras import layers

import causalcheck
from tests.specs.models.verdicts import finding

x = np.random.default_rng(0).normal(size=(1, 6, 4))


def model(suspect):
    return keras.Sequential([layers.Conv1D(4, 3, padding="causal"), layers.Dropout(0.2), suspect])


class Ahead(layers.Layer):
    def __init__(self, start, **keywords):
        super().__init__(**keywords)
        initializer = keras.initializers.Constant(start)
        self.gate = self.add_weight(shape=(), initializer=initializer, trainable=not start)

    def call(self, x):
        return x + self.gate * keras.ops.roll(x, -1, 1) * keras.ops.one_hot([2], 6)[..., None]


assert causalcheck.assert_causal(model(layers.LayerNormalization()), x).passed
assert finding(model(layers.Conv1D(4, 3, padding="same", name="centred")), x).module == "centred"
assert finding(model(Ahead(0.0, name="gated")), x).module == "gated"
assert finding(model(Ahead(1e-6)), x).query == 2

normed = model(layers.BatchNormalization(name="norm"))
normed(x)
before = [keras.ops.convert_to_numpy(variable).copy() for variable in normed.variables]
found = finding(normed, x)
assert (found.module, found.passes) == ("norm", "in eval and grad mode"), found
assert all(np.array_equal(old, keras.ops.convert_to_numpy(new)) for old, new in zip(before, normed.variables))

gated = model(Ahead(0.0))
before = gated.predict(x, verbose=0)
assert finding(lambda x: gated.predict(x, verbose=0), x).query == 2
assert np.array_equal(gated.predict(x, verbose=0), before)

steps, start = keras.Input((6, 4)), keras.Input((1, 4))
pair = keras.Model([steps, start], keras.ops.cumsum(steps, 1) + start)
assert causalcheck.assert_causal(pair, [x, x[:, :1]], vary=0).passed


class Noisy(layers.Layer):
    def call(self, x):
        return keras.random.dropout(keras.ops.cumsum(x, 1), 0.2)


assert causalcheck.assert_causal(Noisy(), x).passed
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_models_are_judged_located_and_left_as_they_were(backend, pytestconfig):
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        env=environment,
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
