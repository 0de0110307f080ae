"""How reading grows with the rows: python -m tests.speed.data_scale [--check] [FORMAT ...]"""

import argparse
import base64
import csv
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
from PIL import Image

SIZES = (20_000, 200_000)
READ = """
import sys
from common.config.load import compose_config
from common.data.datasets import load_dataset
assert not load_dataset(compose_config(sys.argv[1:]).dataset).skipped
"""


def write_rows(file, count):
    """Each row embeds a picture of 112 by 112 pixels, which is 50 kB once decoded."""
    picture = io.BytesIO()
    Image.linear_gradient("L").resize((112, 112)).convert("RGB").save(picture, "JPEG")
    is_binary = file.suffix == ".parquet"
    image = picture.getvalue() if is_binary else base64.b64encode(picture.getvalue()).decode()
    options = {"A": "red", "B": "green", "C": "blue", "D": "yellow"}
    rows = (
        {
            "question": f"What colour is shape {n}?",
            **options,
            "answer": "ABCD"[n % 4],
            "image": image,
        }
        for n in range(count)
    )
    if is_binary:
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(list(rows)), file, use_dictionary=False
        )
        return
    with file.open("w", newline="") as text:
        if file.suffix == ".jsonl":
            text.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(text, ["question", *options, "answer", "image"], delimiter="\t")
            writer.writeheader()
            writer.writerows(rows)


def measure(*arguments):
    """The CPU seconds and the peak memory in MB of a fresh process, on Linux."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["jsonl", "tsv", "parquet"])
    parser.add_argument("--check", action="store_true", help="all of task=check, not reading alone")
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        write_rows(Path(args.write[0]), int(args.write[1]))
        return
    for suffix in args.formats:
        for count in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                file = f"{folder}/rows.{suffix}"
                # Elsewhere, since a child's peak memory starts from its parent's.
                measure("-m", __spec__.name, "--write", file, str(count))
                data = "dataset=file", f"dataset.path={file}", f"output_dir={folder}/out"
                command = ("run.py", "task=check", "model=tiny") if args.check else ("-c", READ)
                seconds, memory = measure(*command, *data)
            print(f"{suffix:<8}{count:>7} rows {seconds:6.1f} CPU s {memory:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
