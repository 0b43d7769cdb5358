"""A compiled model behaves as the model does, whatever a program does around it."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from harness import Compiled, assert_close, check, variable
from torch import nn
from torch.utils.checkpoint import checkpoint


def small_network():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.SiLU(True), nn.AvgPool2d(2),
        nn.Conv2d(16, 16, 3), nn.Tanh(), nn.Flatten(), nn.Linear(64, 5),
    )  # fmt: skip


def both_ways(program, model=None, tolerance=1e-4):
    """Runs `program(run, model)` on the engine and in float64, and compares its results and the gradients."""
    model = model or small_network()
    reference, compiled = copy.deepcopy(model).double(), Compiled(model)
    results = []
    for run, module in ((compiled, model), (lambda x: reference(x.double()), reference)):
        torch.manual_seed(1)
        results.append(
            [*(program(run, module) or ()), *(it.grad for it in module.parameters()), *module.buffers()]
        )
    assert compiled.native_calls
    for ours, exact in zip(*results, strict=True):
        assert_close(ours, exact, tolerance)


def batch():
    return torch.randn(4, 3, 8, 8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.randn(4, 6, 9, 20)[:, ::2, 1:, 2:18:2],
        lambda: torch.randn(4, 1, 1, 8).expand(4, 3, 8, 8),
        lambda: batch().to(memory_format=torch.channels_last),
        lambda: batch().transpose(2, 3),
        lambda: torch.randn(1, 3, 8, 8),
    ],
    ids=["sliced", "expanded", "channels-last", "transposed", "one image"],
)
def test_any_strides(make):
    check(small_network(), make().requires_grad_())


def test_outputs_take_a_view_as_eager_ones_do():
    run = Compiled(nn.Conv2d(3, 20, 3))
    assert run(batch()).view(4, -1).shape == (4, 720)
    assert run(batch().to(memory_format=torch.channels_last)).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_non_finite_value_never_comes_out_finite(bad):
    model = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 16, 3))
    x = torch.randn(8, 16, 24, 24)
    x[1, 2, 9, 11] = bad
    ours, exact = Compiled(model)(x), model(x)
    assert not exact.isfinite().all()
    assert not (ours.isfinite() & ~exact.isfinite()).any()
    assert ours[[0, 2]].isfinite().all(), "other images are untouched"


def test_weights_and_statistics_are_never_stale():
    def program(run, model):
        outputs = []
        for training in (False, True, False, False):
            outputs.append(run(batch()) if model.train(training) else None)
            for weight in model.parameters():
                weight.data.mul_(1.1)  # leaves no trace in the version counter, as fused optimisers do
        return outputs

    both_ways(program)


def test_two_forward_passes_before_their_backward_passes():
    def program(run, model):
        first, second = run(batch()), run(batch())
        first.square().sum().backward(retain_graph=True)
        run(batch()).sum().backward()
        (first * second).sum().backward()
        return first, second

    both_ways(program)


def test_results_and_gradients_that_the_caller_keeps_are_not_reused():
    model = nn.Conv2d(64, 64, 3)
    run, kept = Compiled(model), []
    for _ in range(3):
        output = run(torch.randn(2, 64, 20, 20))
        (gradient,) = torch.autograd.grad(output.square().sum(), model.weight)
        kept += [(view, view.clone()) for view in (output.detach()[1], gradient[2:])]
        del output, gradient
    assert all(torch.equal(*pair) for pair in kept)


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.frozen = (
            nn.Conv2d(3, 3, 3, padding=1),
            nn.BatchNorm2d(3),
            nn.Conv2d(3, 3, 1),
        )
        self.frozen.requires_grad_(False)

    def forward(self, x):
        x = self.norm(self.conv(self.frozen(self.norm(self.conv(x)).tanh())))
        return F.conv_transpose2d(x, self.conv.weight), F.linear(
            x.flatten(1)[:, :27], self.conv.weight.flatten(1)
        )


def test_shared_and_frozen_weights():
    check(Shared(), batch(), whole=False)


def test_an_unused_output_gives_its_weights_no_gradient():
    class Heads(nn.ModuleList):
        def forward(self, x):
            return [head(x) for head in self]

    both_ways(
        lambda run, model: run(batch())[0].sum().backward(), Heads([nn.Conv2d(3, 4, 3), nn.Conv2d(3, 4, 3)])
    )


def changes_a_view(conv, x):
    y = conv(x)
    y[:, :2].mul_(3)
    return y + 1


def changes_what_a_view_sees(conv, x):
    y = conv(x)
    view = y[:, 1]
    y += 1
    return view * 2, y


def changes_its_own_input(conv, x):
    h = x.sin()
    y = conv(h.tanh() * 2)
    h += y.flip(0)
    return h


def assigns(conv, x):
    y = conv(x).relu() + 1
    y[0] = 5
    return conv(y)


def stops_gradients(conv, x):
    y = conv(x)
    with torch.no_grad():
        z = conv(y)
    return conv(y) * z + y.detach()


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, delta):
        return -2 * delta


def has_its_own_backward(conv, x):
    return conv(Reverse.apply(conv(x)))


def hooks_a_gradient(conv, x):
    y = conv(x)
    y.register_hook(lambda delta: 3 * delta)
    return conv(y)


def branches_on_data(conv, x):
    y = conv(x)
    return conv(y) if y.sum() > 0 else conv(-y)


def recomputes(conv, x):
    return conv(checkpoint(conv, conv(x), use_reentrant=False))


def takes_the_positions_of_maxima(conv, x):
    values, positions = conv(x).max(2)
    return values * positions


class Program(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(3, 3, 3, padding=1), function

    def forward(self, x):
        return self.function(self.conv, x)


@pytest.mark.parametrize(
    "function",
    [
        *(changes_a_view, changes_what_a_view_sees, changes_its_own_input, assigns, stops_gradients),
        *(
            has_its_own_backward,
            hooks_a_gradient,
            branches_on_data,
            recomputes,
            takes_the_positions_of_maxima,
        ),
    ],
)
def test_a_program_that(function):
    check(Program(function), variable(2, 3, 5, 5), whole=False)


def test_outputs_that_share_memory_still_do():
    whole, part = Compiled(Program(lambda conv, x: (y := conv(x), y[1:])))(batch())
    part.zero_()
    assert not whole[1:].any()


def test_the_caller_may_change_an_output_in_place():
    both_ways(
        lambda run, model: run(batch()).mul_(2).sin().sum().backward(),
        nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)),
    )


def test_calls_from_several_threads():
    model = small_network().eval()
    run, inputs = torch.compile(model, backend="striate"), [variable(4, 3, 8, 8) for _ in range(24)]

    def gradient(function, x):
        return torch.autograd.grad(function(x).square().sum(), x)[0]

    gradient(run, inputs[0])
    with ThreadPoolExecutor(3) as pool:
        for ours, x in zip(pool.map(lambda x: gradient(run, x), inputs), inputs, strict=True):
            assert_close(ours, gradient(model, x), 1e-4)


def test_a_second_derivative_is_a_clear_error():
    x = variable(4, 3, 8, 8)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(Compiled(small_network())(x).sum(), x, create_graph=True)


def test_forward_mode_and_vmap_are_left_to_pytorch():
    model, x, direction = lenet_like(), batch(), batch()

    def transformed(x):
        return *torch.func.jvp(model, (x,), (direction,)), torch.vmap(model)(x[:, None])

    for ours, exact in zip(torch.compile(transformed, backend="striate")(x), transformed(x), strict=True):
        assert_close(ours, exact, 1e-4)


def test_autocast_gives_eager_dtypes_and_at_least_its_precision():
    model, x = small_network(), batch()
    exact, run = copy.deepcopy(model).double()(x.double()), Compiled(model)
    with torch.autocast("cpu"):
        ours = run(x)
    ours.sum().backward()
    assert ours.dtype == torch.bfloat16
    assert run.native_calls or all("AMX" in why for name, why in run.left.items() if "add" not in name)
    assert model[0].weight.grad.dtype == torch.float32
    assert_close(ours, exact, 2e-2)


def train(model, run, steps):
    torch.manual_seed(2)
    images, labels = torch.randn(64, 3, 8, 8), torch.randint(5, (64,))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), []
    for _ in range(steps):
        chosen = torch.randperm(64)[:16]
        loss = F.cross_entropy(run(images[chosen]), labels[chosen])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return [torch.stack(losses)]


def lenet_like():
    return nn.Sequential(
        nn.Conv2d(3, 6, 3),
        nn.Tanh(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 20, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(20, 5),
    )


@pytest.mark.parametrize("network", [small_network, lenet_like])
def test_loss_curves_match_over_200_steps(network):
    both_ways(lambda run, model: train(model, run, 200), network(), tolerance=2e-3)


def test_a_seeded_run_repeats_bit_for_bit():
    torch.set_num_threads(2)
    first = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1), nn.Dropout(0.2), nn.Conv2d(32, 3, 3, padding=1), small_network()
    )
    second = copy.deepcopy(first)
    curves = [train(model, Compiled(model), 20)[0] for model in (first, second)]
    assert torch.equal(*curves)
    assert all(map(torch.equal, first.parameters(), second.parameters(), strict=True))
