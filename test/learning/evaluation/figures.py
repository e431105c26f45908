"""Gives scikit-learn's figures for a JSON list of cases, each with labels, scores and weights."""
import json
import sys

import numpy as np
from sklearn import metrics


def top(labels, scores, weights, share):
    """Reads the precision-recall curve at the threshold that takes this share of the weight."""
    precision, recall, thresholds = metrics.precision_recall_curve(labels, scores, sample_weight=weights)
    order = np.argsort(-scores)
    threshold = scores[order][np.searchsorted(np.cumsum(weights[order]), share * weights.sum())]
    at = np.searchsorted(thresholds, threshold)
    return {"precision": precision[at], "recall": recall[at], "threshold": threshold}


def judge(case):
    labels, scores, weights = (np.array(case[name], dtype=float) for name in ("labels", "scores", "weights"))
    figures = {"calibration": (weights @ scores) / (weights @ labels)}
    if case.get("loss") == "squared":
        return {**figures, "rmse": metrics.root_mean_squared_error(labels, scores, sample_weight=weights)}
    if case.get("loss") == "poisson":
        return {**figures, "deviance": metrics.mean_poisson_deviance(labels, scores, sample_weight=weights)}
    if 0 <= scores.min() and scores.max() <= 1:
        figures["logloss"] = metrics.log_loss(labels, scores, sample_weight=weights)
    return {
        **figures,
        "auc": metrics.roc_auc_score(labels, scores, sample_weight=weights),
        "averagePrecision": metrics.average_precision_score(labels, scores, sample_weight=weights),
        "top": [top(labels, scores, weights, share) for share in case.get("shares", [])],
    }


print(json.dumps([judge(case) for case in json.load(sys.stdin)]))
