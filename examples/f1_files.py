"""Gather the files for RelBench's task driver-position: a driver's mean finishing position over the next 60 days.

Usage: python examples/f1_files.py ERGAST FOLDER

ERGAST has the CSV files of the Formula 1 database. The new FOLDER gets those, the task's rows and the recipe f1.toml.
It needs pandas.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd

CONFIGS = Path(__file__).parents[1] / "configs"
WINDOW = pd.Timedelta(days=60)
VALID, TEST, TEST_TIMES = pd.Timestamp("2005-01-01"), pd.Timestamp("2010-01-01"), 40


def driver_position(folder):
    races = pd.read_csv(folder / "races.csv", usecols=["raceId", "date"], parse_dates=["date"])
    results = pd.read_csv(folder / "results.csv", usecols=["raceId", "driverId", "positionOrder"]).merge(races)
    times = {
        "train": pd.date_range(VALID - WINDOW, races.date.min(), freq=-WINDOW)[::-1],
        "valid": pd.date_range(VALID, TEST - WINDOW, freq=WINDOW),
        "test": pd.date_range(TEST, periods=TEST_TIMES, freq=WINDOW),
    }
    tables = []
    for split, dates in times.items():
        for date in dates:
            coming = results[(results.date > date) & (results.date <= date + WINDOW)]
            means = coming.groupby("driverId").positionOrder.mean().reset_index(name="position")
            tables.append(means.assign(date=date, split=split))
    return pd.concat(tables, ignore_index=True)


def gather(ergast, folder):
    folder.mkdir(parents=True)
    for file in (*ergast.glob("*.csv"), CONFIGS / "f1.toml", CONFIGS / "f1-tables.toml"):
        shutil.copyfile(file, folder / file.name)
    # The latest races lack their last cells, and gprep refuses rows of the wrong length.
    pd.read_csv(ergast / "races.csv", dtype=str, na_values=r"\N").to_csv(folder / "races.csv", index=False)
    rows = driver_position(folder)
    rows.to_csv(folder / "driver-position.csv", index=False)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ergast", type=Path)
    parser.add_argument("folder", type=Path)
    rows = gather(**vars(parser.parse_args()))
    print(", ".join(f"{count:,} in {split}" for split, count in rows.split.value_counts(sort=False).items()))
