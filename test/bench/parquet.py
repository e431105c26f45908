"""Writes the same rows as Parquet and as JSON Lines.

  parquet.py convert FILE.json OUT.parquet
  parquet.py mixed ROWS OUT.json OUT.parquet OUT.zstd.parquet
  parquet.py repeat FILE.parquet TIMES ROWS_PER_GROUP OUT.parquet
"""
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq


def convert(source, out):
    pq.write_table(pyarrow.json.read_json(source), out)


def mixed(rows, json_out, snappy_out, zstd_out):
    """An event log: categories, ids, amounts, scores, a time, a struct, a list and some nulls."""
    rows = int(rows)
    random = np.random.default_rng(1)

    def codes(prefix, count, size=rows):
        return np.char.add(prefix, (random.zipf(1.2, size) % count).astype(str))

    score = random.normal(size=rows)
    list_ends = np.concatenate([[0], np.cumsum(random.integers(0, 4, rows))])
    table = pa.table({
        "click": (random.random(rows) < 1 / (1 + np.exp(1 - score))).astype(int),
        "ts": pa.array(1_709_251_200_000 + 250 * np.arange(rows), pa.timestamp("ms")),
        "user_id": 10**17 + random.zipf(1.2, rows) % 100_000,
        **{f"c{index}": codes("v", 10**(1 + index % 4)) for index in range(8)},
        "city": pa.array(codes("city", 500), mask=random.random(rows) < 0.2),
        "position": random.integers(1, 10, rows),
        "price": np.round(random.lognormal(3, 1, rows), 2),
        "score": score,
        "device": pa.StructArray.from_arrays([codes("os", 5), random.random(rows) < 0.5], ["os", "mobile"]),
        "tags": pa.ListArray.from_arrays(pa.array(list_ends, pa.int32()), codes("t", 200, list_ends[-1])),
    })
    pq.write_table(table, snappy_out)
    pq.write_table(table, zstd_out, compression="zstd")
    duckdb.execute("copy (select * from read_parquet($source)) to $out (format json)", {"source": snappy_out, "out": json_out})


def repeat(source, times, rows_per_group, out):
    pq.write_table(pa.concat_tables([pq.read_table(source)] * int(times)), out, row_group_size=int(rows_per_group))


{"convert": convert, "mixed": mixed, "repeat": repeat}[sys.argv[1]](*sys.argv[2:])
