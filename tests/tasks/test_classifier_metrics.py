import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from striate.tasks.classify.classes import Classes


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 30), st.booleans())
def test_figures_match_scikit_learn(seed, count, multi_label):
    random = np.random.default_rng(seed)
    answers, targets = (
        random.random((2, count, 4)) < 0.6 if multi_label else random.integers(0, 4, (2, count))
    )
    figures = Classes(tuple("abcd"), multi_label).measure(torch.tensor(answers), torch.tensor(targets))
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        targets, answers, labels=range(4), average=None, zero_division=0
    )
    ours = [list(entry.values()) for entry in figures["per_class"].values()]
    np.testing.assert_allclose(ours, np.transpose([precision, recall, support]))
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(targets, answers))
    if support.any():
        assert figures["balanced_accuracy"] == pytest.approx(recall[support > 0].mean())
        assert figures["macro_f1"] == pytest.approx(f1[support > 0].mean())


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("temperature", [0.4, 1, 7])
def test_calibration_recovers_the_true_temperature(temperature, multi_label):
    torch.manual_seed(0)
    scores = 2 * torch.randn(5000, 3)
    targets = scores.sigmoid().bernoulli().bool() if multi_label else scores.softmax(1).multinomial(1)[:, 0]
    found = Classes(tuple("abc"), multi_label).calibrate(scores * temperature, targets)
    assert found == pytest.approx(temperature, rel=0.1)


def test_a_few_right_answers_give_no_certainty():
    scores, targets = torch.tensor([[3.0, 0.0]] * 8), torch.zeros(8, dtype=torch.int64)
    temperature = Classes(("a", "b")).calibrate(scores, targets)
    assert (scores / temperature).softmax(1)[0, 0] == pytest.approx(0.9, abs=0.02)
