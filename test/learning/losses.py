"""Fits scikit-learn's regressors, and scores them and Freshet's predictions. It reads a JSON list of cases."""
import json
import sys

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance


def columns(rows):
    features = np.array([[*np.eye(8)[int(row["shop"][1:])], row["x"]] for row in rows])
    return features, np.array([row["y"] for row in rows]), np.array([row["w"] for row in rows])


def judge(case):
    features, labels, weights = columns(case["training"])
    test_features, test_labels, test_weights = columns(case["test"])
    parameter = case["parameter"]
    is_quantile = case["loss"] == "quantile"

    def loss_of(predictions):
        if is_quantile:
            return mean_pinball_loss(test_labels, predictions, alpha=parameter, sample_weight=test_weights)
        return mean_tweedie_deviance(test_labels, predictions, power=parameter, sample_weight=test_weights)

    if is_quantile:
        peer = HistGradientBoostingRegressor(loss="quantile", quantile=parameter, max_depth=6, early_stopping=False)
    else:
        peer = TweedieRegressor(power=parameter, link="log", alpha=1e-4, solver="newton-cholesky")
    peer.fit(features, labels, sample_weight=weights)
    return {"peer": loss_of(peer.predict(test_features)), "ours": [loss_of(one) for one in case["predictions"]]}


print(json.dumps([judge(case) for case in json.load(sys.stdin)]))
