"""Scores and then learns the first rows of a CSV file with River, and prints how long that took."""

import csv
import itertools
import sys
import time

from river import linear_model, optim

model = linear_model.LogisticRegression(optimizer=optim.FTRLProximal(alpha=0.1, l1=0, l2=0))
with open(sys.argv[1], newline="") as file:
    start = time.perf_counter()
    for record in itertools.islice(csv.DictReader(file), int(sys.argv[2])):
        label = record.pop("click") == "1"
        features = {f"{column}={value}": 1 for column, value in record.items()}
        model.predict_proba_one(features)
        model.learn_one(features, label)
print("seconds", time.perf_counter() - start)
