"""Keras's attention layer with dropout, which takes it off the fused path even at inference."""

from typing import Any

import causalcheck


@causalcheck.model(time_axis=1)
def attention_with_dropout() -> tuple[Any, Any]:
    import keras

    keras.utils.set_random_seed(0)
    tokens = keras.Input((None, 32))
    layer = keras.layers.MultiHeadAttention(num_heads=4, key_dim=8, dropout=0.1)
    return keras.Model(tokens, layer(tokens, tokens, use_causal_mask=True)), keras.random.normal((2, 16, 32))
