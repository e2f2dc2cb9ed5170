import numpy as np
import torch

from causalcheck import Case
from causalcheck.specs.kernels import golden
from causalcheck.specs.kernels.inputs import normal, q_shape, random_inputs
from causalcheck.specs.kernels.reference import Reference
from causalcheck.specs.kernels.visibility import Visibility


def test_the_golden_example_has_these_weights():
    right = [
        [1, 0, 0, 0],
        [0.268941, 0.731059, 0, 0],
        [0.107815, 0.239946, 0.652240, 0],
        [0.066372, 0.081066, 0.120937, 0.731625],
    ]
    np.testing.assert_allclose(golden.weights(), right, atol=1e-6)
    np.testing.assert_allclose(golden.weights(0)[0], [0.711235, 0.096255, 0.096255, 0.096255], atol=1e-6)


def test_the_output_and_gradients_are_those_of_autograd():
    features = {"scale": 0.7, "window": 3, "softcap": 2.0, "bias": "shared"}
    case = Case(q_len=2, kv_len=4, batch=2, heads=4, kv_heads=2, head_dim=5, dtype="float64", **features)
    arrays, cotangent = random_inputs(case), normal(case, "cotangent", q_shape(case))
    q, k, v = (torch.tensor(array, requires_grad=True) for array in (arrays.q, arrays.k, arrays.v))
    hidden = torch.tensor([[0, 0, 0, 1], [1, 0, 0, 0]]).bool()
    logits = 2 * torch.tanh(0.7 * q @ k[:, [0, 0, 1, 1]].mT / 2) + torch.tensor(arrays.bias)
    output = logits.masked_fill(hidden, -torch.inf).softmax(-1) @ v[:, [0, 0, 1, 1]]
    output.backward(torch.tensor(cotangent))

    reference = Reference(case, arrays, Visibility(case, "bottom_right"))
    np.testing.assert_allclose(reference.output, output.detach().numpy(), atol=1e-12)
    for got, tensor in zip(reference.gradients(cotangent)[0], (q, k, v), strict=True):
        np.testing.assert_allclose(got, tensor.grad.numpy(), atol=1e-12)
