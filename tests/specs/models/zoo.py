"""Small torch layers that leak, and others that only look as if they might."""

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, LENGTH, VOCAB = 8, 16, 50


def floats(*shape):
    return torch.randn(shape or (2, LENGTH, WIDTH), generator=torch.Generator().manual_seed(1))


def tokens(*shape):
    return torch.randint(VOCAB, shape or (2, LENGTH), generator=torch.Generator().manual_seed(1))


class Apply(nn.Module):
    """Calls `function(self, x)`, and holds the parts that it is given."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def ahead(x, steps=1):
    return F.pad(x[:, steps:], (0, 0, 0, steps))


def at(x, position):
    """Keeps one step, and zeroes the others."""
    return x * (torch.arange(x.shape[1]) == position)[:, None]


class Attention(nn.Module):
    def __init__(self, masked=lambda self, x: True, diagonal=0):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.masked, self.diagonal = masked, diagonal

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril(self.diagonal)
        return x + self.out(F.scaled_dot_product_attention(q, k, v, mask if self.masked(self, x) else None))


class Conv(nn.Module):
    def __init__(self, left, right, stride=1):
        super().__init__()
        self.conv, self.sides = nn.Conv1d(WIDTH, WIDTH, left + right + stride, stride), (left, right)

    def forward(self, x):
        return self.conv(F.pad(x.mT, self.sides)).mT


class OverTime(nn.Module):
    """Runs a channels-first module on `[batch, time, width]`."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x.mT).mT


class Experts(nn.Module):
    """Tokens choose experts, and are batched by expert. With a capacity, experts choose tokens."""

    def __init__(self, capacity=None, dropout=0.0):
        super().__init__()
        self.router, self.capacity = nn.Linear(WIDTH, 6), capacity
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 67), nn.GELU(), nn.Dropout(dropout), nn.Linear(67, WIDTH))
            for _ in range(6)
        )

    def forward(self, x):
        flat = x.reshape(-1, WIDTH)
        gates, out = self.router(flat).float().softmax(-1).to(x.dtype), torch.zeros_like(flat)
        for index, expert in enumerate(self.experts):
            if self.capacity:
                rows = gates[:, index].topk(self.capacity).indices
            else:
                rows = (gates.topk(2).indices == index).any(-1).nonzero()[:, 0]
            out.index_add_(0, rows, gates[rows, index, None] * expert(flat[rows]))
        return x + out.view_as(x)


class FftConv(nn.Module):
    def __init__(self, stored=False, size=2 * LENGTH):
        super().__init__()
        self.taps, self.size = nn.Parameter(torch.randn(LENGTH, WIDTH) / 3), size
        self.register_buffer("spectrum", torch.fft.rfft(self.taps.detach(), size, 0) if stored else None)

    def forward(self, x):
        taps = torch.fft.rfft(self.taps.float(), self.size, 0) if self.spectrum is None else self.spectrum
        mixed = torch.fft.irfft(torch.fft.rfft(x.float(), self.size, 1) * taps, self.size, 1)
        return mixed[:, : x.shape[1]].to(x.dtype)


def tied_top_k(self, x):
    """Each query reads three past keys, all of which tie. The hidden scores decide how the tie falls."""
    length = x.shape[1]
    visible = torch.ones(length, length, dtype=torch.bool).tril()
    scores = torch.where(visible, 0.0, -1 - (x @ x.mT).abs())
    chosen = torch.zeros_like(scores).scatter(-1, scores.topk(3).indices, 1.0) * visible
    return x + chosen @ x


def shuffled_sum(self, x):
    """Adds in an order that no seed fixes."""
    import secrets

    terms = [x.cumsum(1), x * 1.7, x.sin(), x.cos() / 3]
    secrets.SystemRandom().shuffle(terms)
    return sum(terms)


class Streaming(nn.Module):
    """Carries its hidden state and a count from one call to the next."""

    def __init__(self):
        super().__init__()
        self.rnn, self.state, self.calls = nn.GRU(WIDTH, WIDTH, batch_first=True), None, 0

    def forward(self, x):
        out, state = self.rnn(x, self.state)
        self.state, self.calls = state.detach(), self.calls + 1
        return out + self.calls


def running_mean(self, x):
    out = x - self.mean
    self.mean.lerp_(x.detach().mean((0, 1)), 0.5)
    return out


def with_buffer(module, name, value):
    module.register_buffer(name, value)
    return module


def masked_taps(self, x):
    self.conv.weight.data[..., 2] = 0
    return self.conv(x.mT).mT


def global_softmax(self, x):
    weights = (x - x.max()).exp()
    return (weights * x).cumsum(1) / weights.cumsum(1)


def quantised(self, x):
    step = x.abs().amax((1, 2), keepdim=True) / 127
    return (x / step).round() * step


def chunked(self, x):
    """Leaks inside the fourth chunk of 4 steps alone."""
    return x + F.pad(x[:, 12:16].mean(1, keepdim=True), (0, 0, 12, x.shape[1] - 13)) if x.shape[1] > 12 else x


def gate(value=0.0):
    return nn.Parameter(torch.full((1,), value))


def zeroed(module):
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module


def stack(suspect, *, embed=False, after=None):
    """The suspect as module `1`, between causal layers."""
    first = nn.Sequential(nn.Embedding(VOCAB, WIDTH), Attention()) if embed else Attention()
    return nn.Sequential(first, suspect, after or nn.Sequential(nn.LayerNorm(WIDTH), Attention()))


SOUND = {
    "attention": Attention,
    "left-padded convolution": lambda: Conv(2, 0),
    "dropout": lambda: nn.Dropout(0.3),
    "token-choice experts": Experts,
    "dropout inside token-choice experts": lambda: Experts(dropout=0.2),
    "noise on negative values alone": nn.RReLU,
    "FFT convolution": FftConv,
    "products of FFT convolutions": lambda: Apply(lambda m, x: m.conv(x * m.conv(x * x)), conv=FftConv()),
    "FFT convolution with a stored spectrum": lambda: FftConv(stored=True),
    "ties in a top-k": lambda: Apply(tied_top_k),
    "sums in a random order": lambda: Apply(shuffled_sum),
    "a state carried between calls": Streaming,
    "a running mean of earlier calls": lambda: with_buffer(Apply(running_mean), "mean", torch.zeros(WIDTH)),
    "taps that each pass zeroes": lambda: Apply(masked_taps, conv=nn.Conv1d(WIDTH, WIDTH, 3, padding=1)),
    "a softmax shifted by the global maximum": lambda: Apply(global_softmax),
    "a future gate that is a zero buffer": lambda: with_buffer(
        Apply(lambda m, x: x + m.gate * ahead(x)), "gate", torch.zeros(1)
    ),
    "a future gate that is frozen at zero": lambda: Apply(
        lambda m, x: x + m.gate * ahead(x), gate=gate().requires_grad_(False)
    ),
    "a centred convolution, shifted back": lambda: nn.Sequential(
        Conv(1, 1), Apply(lambda m, x: F.pad(x[:, :-1], (0, 0, 1, 0)))
    ),
    "a cast to bfloat16": lambda: Apply(lambda m, x: x.bfloat16().to(x.dtype)),
}

# Each with the module that is to be blamed, within `stack`.
LEAKY = {
    "no mask": (lambda: Attention(lambda m, x: False), "1"),
    "a mask off by one": (lambda: Attention(diagonal=1), "1"),
    "no mask in training": (lambda: Attention(lambda m, x: not m.training), "1"),
    "no mask in eval": (lambda: Attention(lambda m, x: m.training), "1"),
    "no mask with grad": (lambda: Attention(lambda m, x: not torch.is_grad_enabled()), "1"),
    "no mask in float32": (lambda: Attention(lambda m, x: x.dtype != torch.float32), "1"),
    "no mask by chance": (lambda: Attention(lambda m, x: not m.training or torch.rand(()) < 0.7), "1"),
    "a centred convolution": (lambda: Conv(1, 1), "1.conv"),
    "a circular FFT convolution": (lambda: FftConv(size=LENGTH), "1"),
    "batch norm": (lambda: OverTime(nn.BatchNorm1d(WIDTH)), "1.inner"),
    "group norm": (lambda: OverTime(nn.GroupNorm(2, WIDTH)), "1.inner"),
    "pooling": (
        lambda: Apply(lambda m, x: x * m.pool(x.mT).mT.sigmoid(), pool=nn.AdaptiveAvgPool1d(1)),
        "1",
    ),
    "quantisation": (lambda: Apply(quantised), "1"),
    "expert-choice routing": (lambda: Experts(capacity=6), "1"),
    "a detached future": (lambda: Apply(lambda m, x: x + ahead(x).detach()), "1"),
    "one chunk": (lambda: Apply(chunked), "1"),
    "1e-6 at one position": (lambda: Apply(lambda m, x: x + 1e-6 * at(ahead(x), 9)), "1"),
    "1e-6 under a large output": (lambda: Apply(lambda m, x: 1e3 + x + 1e-6 * at(ahead(x), 9).tanh()), "1"),
    "1e-6 beside experts": (
        lambda: nn.Sequential(Experts(), Apply(lambda m, x: x + 1e-6 * at(ahead(x), 3))),
        "1.1",
    ),
    "1e-6 beside an FFT": (
        lambda: nn.Sequential(FftConv(), Apply(lambda m, x: x + 1e-6 * at(x * ahead(x), 14))),
        "1.1",
    ),
    "1e-4 beside a stored spectrum": (
        lambda: Apply(lambda m, x: m.conv(x) + 1e-4 * at(ahead(x), 5), conv=FftConv(stored=True)),
        "1",
    ),
    "1e-5 in float32 alone": (
        lambda: Apply(lambda m, x: x + 1e-5 * (x.dtype == torch.float32) * at(ahead(x), 9)),
        "1",
    ),
    "a zero gate": (lambda: Apply(lambda m, x: x + m.gate.relu() * ahead(x), gate=gate()), "1"),
    "a zero projection in training": (
        lambda: Apply(lambda m, x: x + m.training * m.out(ahead(x)), out=zeroed(nn.Linear(WIDTH, WIDTH))),
        "1",
    ),
    "a gate that starts at one": (
        lambda: Apply(lambda m, x: x + (1 - m.gate) * ahead(x), gate=gate(1.0)),
        "1",
    ),
    "a leak behind dropout": (lambda: Apply(lambda m, x: x + F.dropout(m.training * ahead(x), 0.5)), "1"),
    "a tiny layer scale": (lambda: Apply(lambda m, x: x + m.gate * ahead(x), gate=gate(1e-20)), "1"),
}
