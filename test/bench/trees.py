"""A peer's side of trees.mjs, with the settings that are Freshet's defaults."""
import json
import sys

import numpy

peer, train, test, model = sys.argv[1:]
ROUNDS = 100
SHARED = {"learning_rate": 0.1, "max_depth": 6, "max_bin": 255, "reg_lambda": 1, "nthread": 2, "verbosity": 0}

if peer == "lightgbm":
    import lightgbm

    settings = {**SHARED, "objective": "binary", "num_leaves": 64, "min_data_in_leaf": 20, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(train, params=settings), ROUNDS)
    scores = booster.predict(test, predict_disable_shape_check=True)
else:
    import xgboost

    kind = "?format=csv&label_column=0" if train.endswith("csv") else "?format=libsvm"
    # It has no least number of rows in a leaf. Twenty rows have a Hessian of at most 5.
    settings = {**SHARED, "objective": "binary:logistic", "tree_method": "hist", "min_child_weight": 5}
    booster = xgboost.train(settings, xgboost.DMatrix(train + kind, nthread=2), ROUNDS)
    scores = booster.predict(xgboost.DMatrix(test + kind, nthread=2), validate_features=False)
booster.save_model(model + ".json")

with open(test) as lines:
    labels = numpy.array([line[0] == "1" for line in lines])
negatives = numpy.sort(scores[~labels])
below = sum(numpy.searchsorted(negatives, scores[labels], side) for side in ("left", "right")) / 2
print(json.dumps({"examples": len(labels), "test": {"auc": below.mean() / len(negatives)}}))
