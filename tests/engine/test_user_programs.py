"""Programs whose meaning is more than their values: they share memory, change it, or look into autograd."""

import copy

import pytest
import torch
import torch.nn.functional as F
from harness import Compiled, assert_close, check, variable
from torch import nn


class Program(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.second, self.function = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1), function

    def forward(self, *inputs):
        return self.function(self.first, self.second, *inputs)


def chain(first, second, x):
    return second(first(x).tanh())


def as_eager(function, use):
    """Compares the results of `use(run, model)`, and the gradients that it leaves."""
    model = Program(function)
    reference, compiled, results = copy.deepcopy(model), Compiled(model), []
    for run, module in ((compiled, model), (reference, reference)):
        torch.manual_seed(1)
        results.append([*(use(run, module) or ()), *(it.grad for it in module.parameters())])
    assert compiled.native_calls
    for ours, exact in zip(*results, strict=True):
        assert_close(ours, exact, 1e-4)


def test_an_activation_that_a_forward_hook_takes_has_its_gradient():
    def grad_cam(run, model):
        taken = []
        model.first.register_forward_hook(lambda module, inputs, output: taken.append(output))
        return torch.autograd.grad(run(variable(2, 4, 4, 4)).square().sum(), taken)

    as_eager(chain, grad_cam)


def test_separate_networks_take_separate_backward_passes():
    def actor_and_critic(run, model):
        for output in run(torch.randn(2, 4, 4, 4)):
            output.square().sum().backward()

    as_eager(lambda first, second, x: (first(x), second(x)), actor_and_critic)


def test_a_gradient_taken_inside():
    def slope(first, second, x):
        y = first(x)
        return torch.autograd.grad(second(y).sum(), y)

    with torch._dynamo.config.patch(trace_autograd_ops=True):  # or Dynamo leaves the whole function alone
        as_eager(slope, lambda run, model: run(variable(2, 4, 4, 4)))


def test_arguments_that_overlap_only_in_a_later_call():
    def program(first, second, x, other):
        y = first(x)
        other.mul_(2)
        return y + second(x)

    @torch.no_grad()
    def use(run, model):
        x = torch.randn(3, 4, 4, 4)
        return run(torch.randn(2, 4, 4, 4), torch.randn(2, 4, 4, 4)), run(x[:2], x[1:])

    as_eager(program, use)


def test_batch_norm_updates_a_copy_of_its_statistics_and_not_the_original():
    def program(first, second, x, mean, variance):
        return F.batch_norm(first(x), copied := mean.clone(), variance.clone(), training=True), copied, mean

    as_eager(program, lambda run, model: run(variable(2, 4, 4, 4), torch.zeros(4), torch.ones(4)))


def hooks_a_tensor_after_its_use(first, second, x):
    y = first(x)
    z = second(y)
    y.register_hook(lambda delta: 3 * delta)
    return z


def changes_what_an_idle_dropout_returns(first, second, x):
    y = first(x)
    z = F.dropout(y, training=False)
    z += 1
    return second(y)


def gives_inplace_by_position(first, second, x):
    h = x.sin()
    return first(h.tanh()).flip(0) + F.leaky_relu(h, 0.2, True)


def transposes_in_place(first, second, x):
    y = first(x)
    y.transpose_(2, 3)
    return second(y), y.transpose(2, 3).view(2, -1)


def convolves_a_lazily_negated_tensor(first, second, x):
    return second(first(torch.fft.fft(x).conj().imag))


@pytest.mark.parametrize(
    "function",
    [
        hooks_a_tensor_after_its_use,
        changes_what_an_idle_dropout_returns,
        gives_inplace_by_position,
        transposes_in_place,
        convolves_a_lazily_negated_tensor,
    ],
)
def test_a_program_that(function):
    def then_a_layer(first, second, x):
        results = function(first, second, x)
        return *(results if isinstance(results, tuple) else [results]), first(x)

    check(Program(then_a_layer), variable(2, 4, 4, 4), whole=False)


def test_batched_gradients_are_a_clear_error():
    with pytest.raises(RuntimeError, match="no batched gradients"):
        torch.autograd.functional.jacobian(Compiled(Program(chain)), variable(2, 4, 4, 4), vectorize=True)
