"""Prints, as JSON, what pandas computes for each row of a CSV file from the earlier rows of its card.

A window's far edge may be off by a tenth, so each figure is given for several lengths of window."""
import json
import sys

import numpy as np
import pandas as pd

frame = pd.read_csv(sys.argv[1])
frame.index = pd.to_datetime(frame.ts, unit="ms")
frame["row"] = np.arange(len(frame))
frame["code"] = frame.shop.factorize()[0]
frame["large"] = (frame.amount > 50).astype(int)


def rolling(column, seconds, compute):
    """The window ends just before each row, so that the row itself is left out."""
    values = np.full(len(frame), np.nan)
    rows = frame.sort_values("card", kind="stable")
    values[rows.row] = compute(rows.groupby("card")[column].rolling(f"{seconds}s", closed="neither"))
    return values


def total(column, seconds):
    return np.nan_to_num(rolling(column, seconds, lambda window: window.sum()))


def count(seconds):
    return np.nan_to_num(rolling("amount", seconds, lambda window: window.count()))


def figures(seconds):
    distinct = rolling("code", seconds, lambda window: window.apply(lambda codes: len(set(codes)), raw=True))
    delayed = count(seconds + 300) - count(300)
    return {
        "uses": count(seconds),
        "large": total("large", seconds),
        "spent": total("amount", seconds),
        "usual": rolling("amount", seconds, lambda window: window.mean()),
        "least": rolling("amount", seconds, lambda window: window.min()),
        "most": rolling("amount", seconds, lambda window: window.max()),
        "shops": np.nan_to_num(distinct),
        "rate": (total("fraud", seconds + 300) - total("fraud", 300)) / np.where(delayed > 0, delayed, np.nan),
    }


def records(columns):
    return json.loads(pd.DataFrame(columns).to_json(orient="records"))


by_card = frame.reset_index(drop=True).groupby("card")
print(json.dumps({
    "exact": records({**figures(1800), "gap": by_card.ts.diff() / 1000, "lastShop": by_card.shop.shift()}),
    # Records are kept for up to 41 minutes, and any of those may have been merged during the 41 before.
    "recentUses": count(2 * 41 * 60).tolist(),
    "shorter": records(figures(1620)),
    "longer": records(figures(1980)),
}))
