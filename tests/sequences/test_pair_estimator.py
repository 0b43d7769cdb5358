import numpy as np
import pytest

from striate import StriateError
from striate.sklearn import CNNClassifier


def test_the_estimator_classifies_pairs(paired):
    options = {"embeddings": "random", "dimension": 16, "maps": 16, "lr": 0.01, "engine": "torch"}
    (pairs, labels), (unseen, truth) = paired(600), paired(100, seed=1)
    names = np.array(["other", "same"])
    estimator = CNNClassifier("arc-ii", epochs=4, **options).fit(np.array(pairs), names[labels])
    assert estimator.score(unseen, names[truth]) > 0.9
    with pytest.raises(StriateError, match="two columns"):
        estimator.predict(["one", "column"])
    with pytest.raises(StriateError, match="convs2s is no classifier"):
        CNNClassifier("convs2s").fit(pairs, labels)
