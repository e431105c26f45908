"""Writes the Parquet files of the tests into a folder, with pyarrow, DuckDB and pandas.

Beside them, Python's json module writes what the records should be read as.
"""
import base64, datetime, decimal, json, math, os, random, sys, uuid

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption

FOLDER, FIXTURES = sys.argv[1:]
os.chdir(FOLDER)
random.seed(1)
UTC = datetime.timezone.utc


def plain(value):
    if isinstance(value, (datetime.datetime, datetime.time)):
        precision = "milliseconds" if value.microsecond % 1000 == 0 else "microseconds"
        text = value.replace(tzinfo=None).isoformat(timespec=precision).removesuffix(".000")
        return text + "Z" * isinstance(value, datetime.datetime)
    if isinstance(value, decimal.Decimal):
        return float(value)
    return str(value)


def write_json(name, records):
    with open(name, "w", encoding="utf-8") as out:
        out.writelines(json.dumps(record, default=plain, ensure_ascii=False) + "\n" for record in records)


def maybe(value):
    return None if random.random() < 0.2 else value


def some(make):
    return maybe([maybe(make()) for _ in range(random.randrange(4))])


def events():
    """One set of records with nulls at every level, in each way that it can be stored."""
    records = [
        {
            "click": random.randrange(2),
            "user_id": random.choice([2**53, 2**53 + 1, 2**63 - 1, -(2**63)]),
            "city": maybe(random.choice(["Zürich", "Oslo", 'say "hi"\\\n\t\x01', "", "long name " * 9, f"c{row}"])),
            "visits": maybe(random.randrange(-5, 500)),
            "share": maybe(random.choice([0.1, 2.7, 1e19, 1.234])),
            "score": maybe(random.gauss(0, 1)),
            "price": maybe(decimal.Decimal(random.randrange(-300, 90000)) / 100),
            "mobile": maybe(random.random() < 0.5),
            "seen": maybe(datetime.datetime.fromtimestamp(random.randrange(-10**8, 2 * 10**9) + 0.25, UTC)),
            "born": maybe(datetime.date(1990, 1, 1) + datetime.timedelta(random.randrange(15000))),
            "tags": some(lambda: random.choice(["new", "sale", "big"])),
            "vector": [random.random() for _ in range(3)],
            "grid": some(lambda: some(lambda: random.randrange(9))),
            "counts": maybe({name: maybe(random.randrange(99)) for name in random.sample(["day", "week"], random.randrange(3))}),
            "device": maybe({"os": maybe("ios"), "screen": maybe({"width": maybe(random.randrange(2000))})}),
            "basket": some(lambda: {"sku": maybe(f"s{random.randrange(5)}"), "sizes": some(lambda: random.randrange(50))}),
        }
        for row in range(1500)
    ]
    schema = pa.schema([
        pa.field("click", pa.int8(), nullable=False),
        ("user_id", pa.int64()),
        ("city", pa.string()),
        ("visits", pa.int32()),
        ("share", pa.float32()),
        ("score", pa.float64()),
        ("price", pa.decimal128(9, 2)),
        ("mobile", pa.bool_()),
        ("seen", pa.timestamp("us", "UTC")),
        ("born", pa.date32()),
        ("tags", pa.list_(pa.string())),
        pa.field("vector", pa.list_(pa.field("element", pa.float64(), nullable=False), 3), nullable=False),
        ("grid", pa.list_(pa.list_(pa.int64()))),
        ("counts", pa.map_(pa.string(), pa.int32())),
        ("device", pa.struct([("os", pa.string()), ("screen", pa.struct([("width", pa.int32())]))])),
        ("basket", pa.list_(pa.struct([("sku", pa.string()), ("sizes", pa.list_(pa.int32()))]))),
    ])
    write_json("events.jsonl", records)
    table = pa.Table.from_pylist(records, schema)
    small_pages = {"data_page_size": 200, "write_batch_size": 17}
    encodings = {
        "user_id": "DELTA_BINARY_PACKED",
        "visits": "DELTA_BINARY_PACKED",
        "city": "DELTA_BYTE_ARRAY",
        "price": "DELTA_BYTE_ARRAY",
        "tags.list.element": "DELTA_LENGTH_BYTE_ARRAY",
        "score": "BYTE_STREAM_SPLIT",
        "share": "BYTE_STREAM_SPLIT",
        "mobile": "RLE",
    }
    forms = {
        **{codec: {"compression": codec} for codec in ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]},
        "plain": {"use_dictionary": False, "store_decimal_as_integer": True, **small_pages},
        "full-dictionary": {"dictionary_pagesize_limit": 100, **small_pages},
        "pages-v2": {"data_page_version": "2.0", **small_pages},
        "encodings": {"use_dictionary": False, "column_encoding": encodings, **small_pages},
        "groups": {"row_group_size": 100},
        "checksums": {"write_page_checksum": True, "write_page_index": True, "compression": "none"},
        "spark": {"flavor": "spark", "version": "1.0", "use_compliant_nested_type": False},
    }
    os.mkdir("events")
    for name, options in forms.items():
        pq.write_table(table, f"events/{name}.parquet", **options)
    with pq.ParquetWriter("events/empty-groups.parquet", schema) as writer:
        for part in [table[:0], table[:700], table[:0], table[700:], table[:0]]:
            writer.write_table(part)
    for version in ["v1", "v2"]:
        duckdb.sql(f"copy (from 'events/none.parquet') to 'events/duckdb-{version}.parquet' (parquet_version {version})")
    pq.write_table(table[:0], "empty.parquet")
    pq.write_table(table[:40], "small.parquet", compression="none")


def float_bits():
    """Floats of every magnitude. numpy gives the shortest spelling of each at its own precision."""
    count = 20_000
    columns = {}
    for kind, exponents in [(np.float64, range(-1074, 1024)), (np.float32, range(-149, 128)), (np.float16, range(-24, 16))]:
        special = [0, -0.0, 0.1, 1.5, 100, 1e-4, 1e-5, math.nan, *(2.0**exponent for exponent in exponents)]
        short = [round(random.uniform(-1, 1) * 10 ** random.randrange(5), random.randrange(9)) for _ in range(3000)]
        bits = np.frombuffer(random.randbytes(8 * count), kind)
        values = np.concatenate([np.array(special + short, kind), bits[np.isfinite(bits)]])[:count]
        columns[kind.__name__] = values
    pq.write_table(pa.table(columns), "floats.parquet", use_dictionary=False)
    shortest = lambda value: None if np.isnan(value) else float(np.format_float_scientific(value, unique=True))
    write_json("floats.jsonl", (dict(zip(columns, map(shortest, row))) for row in zip(*columns.values())))


def types():
    columns = {
        "u8": pa.array([255], pa.uint8()),
        "u32": pa.array([2**32 - 1], pa.uint32()),
        "u64": pa.array([2**64 - 1], pa.uint64()),
        "i64": pa.array([-(2**63)]),
        "wide": pa.array([decimal.Decimal("-12345678901234567890123456789.000000100")], pa.decimal128(38, 9)),
        "huge": pa.array([10**70], pa.decimal256(76, 0)),
        "tiny": pa.array([decimal.Decimal("0.0005")], pa.decimal128(20, 6)),
        "zero": pa.array([decimal.Decimal(0)], pa.decimal128(20, 6)),
        "nanos": pa.array([-1], pa.timestamp("ns")),
        "far": pa.array([2**62], pa.timestamp("ms")),
        "leap": pa.array([datetime.date(2000, 2, 29)]),
        "first": pa.array([datetime.date.min]),
        "last": pa.array([datetime.date.max]),
        "clock": pa.array([datetime.time(23, 5, 7, 120)]),
        "bytes": pa.array([b"\x00\xff\x10"]),
        "unmarked": pa.array([b"Oslo"]),
        "fixed": pa.array([b"\x01\x02"], pa.binary(2)),
        "uuid": pa.array([uuid.UUID("00112233-4455-6677-8899-aabbccddeeff").bytes], pa.uuid()),
        "json": pa.array(['{"id":\n9007199254740993}'], pa.json_()),
        "broken": pa.array(['1,"click":0'], pa.json_()),
        "category": pa.array(["a"]).dictionary_encode(),
        "nothing": pa.array([None]),
        "infinite": pa.array([-math.inf]),
        "by_number": pa.array([[(7, "x")]], pa.map_(pa.int32(), pa.string())),
        'odd "name"': pa.array([1]),
    }
    pq.write_table(pa.table(columns), "types.parquet")
    duckdb.sql("""copy (select 'b'::enum('a', 'b') "enum", interval '1 month 2 days 3 seconds' "interval",
        '00112233-4455-6677-8899-aabbccddeeff'::uuid "uuid", '[1, 2]'::json "json", 12.50::decimal(18, 2) amount,
        '2024-03-01 10:00:00+02'::timestamptz zoned, 'infinity'::date never, map {[1]: 2} by_list) to 'duckdb-types.parquet'""")
    duckdb.sql("copy (select 1 click, {'a': 1}::variant extra) to 'variant.parquet'")
    frame = pd.DataFrame({"click": [1, 0], "city": ["a", "b"]}, index=[7, 3])
    frame.to_parquet("unnamed-index.parquet")
    frame.set_index("city").to_parquet("named-index.parquet")
    pq.write_table(pa.table({"click": [1, 0, 1], "note": ["a", "x" * 5000, "b"], "list": [[], [], [1] * 5000]}), "long.parquet")
    pq.write_table(pa.table({"other": [1]}), "other.parquet")


def folders():
    """Every file has the same bytes, so only the folders tell their rows apart."""
    table = pa.table({"click": [1] * 4, "hour": [7, 7, 8, 8], "site": ["a/b c=é%", None, "007", "true"]})
    write_json("folders.jsonl", table.to_pylist())
    pq.write_to_dataset(table, "arrow-folders", partition_cols=["hour", "site"], basename_template="{i}.parquet")
    duckdb.sql("""copy (from "table") to 'duckdb-folders' (format parquet, partition_by (hour, site))""")


def large():
    """One row group of 12 MB that cannot be compressed, most of it in one column."""
    rows = 60_000
    notes = [random.randbytes(100).hex() for _ in range(rows)]
    table = pa.table({"click": np.arange(rows) % 2, "row": [f"r{row}" for row in range(rows)], "note": notes})
    pq.write_table(table, "one-group.parquet", compression="none")
    pq.write_table(table, "many-groups.parquet", compression="none", row_group_size=5000)


def outcomes():
    for name in ["shown", "clicked"]:
        duckdb.read_json(f"{FIXTURES}/outcomes/{name}.jsonl").write_parquet(f"{name}.parquet")


def encrypted():
    class Keys(encryption.KmsClient):
        def wrap_key(self, key, _name):
            return base64.b64encode(key)

    factory = encryption.CryptoFactory(lambda _connection: Keys())
    for name, is_plain in [("encrypted-footer", False), ("encrypted-column", True)]:
        settings = encryption.EncryptionConfiguration("footer", column_keys={"key": ["click"]}, plaintext_footer=is_plain)
        properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
        pq.write_table(pa.table({"click": [1, 0]}), name, encryption_properties=properties)


for write in [events, float_bits, types, folders, large, outcomes, encrypted]:
    write()
