"""Each example beats its simple rule, and a score that ignores the destination is at chance."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def mrr(monkeypatch, capsys):
    """Runs a script, and gives the MRR of chance, of the source alone, of the simple rule and of the model."""

    def run(script, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return [float(line.split()[-3]) for line in capsys.readouterr().out.splitlines()[-4:]]

    return run


def skewed(rng, count, size):
    """Busy sources are what would give negatives with two random ends away."""
    return (rng.random(size) ** 3 * count).astype(int)


def test_recommend(tmp_path, mrr):
    rng = np.random.default_rng(0)
    users, movies = skewed(rng, 200, 5000), rng.integers(30, size=5000)
    ratings = pd.DataFrame({"userId": users, "movieId": 10 * movies + users % 10}).drop_duplicates()
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    chance, source, popularity, model = mrr("recommend.py", tmp_path, "--epochs", 15)
    assert abs(source - chance) < 0.02 and model > 4 * max(chance, popularity)


def test_temporal(tmp_path, mrr):
    rng = np.random.default_rng(0)
    senders = skewed(rng, 100, 4000)
    messages = {"src": senders, "dst": (7 * senders + rng.integers(1, 3, size=4000)) % 100, "time": np.arange(4000)}
    pd.DataFrame(messages).to_csv(tmp_path / "messages.txt", sep=" ", index=False)
    chance, source, recent, model = mrr("temporal.py", tmp_path / "messages.txt", "--epochs", 4)
    assert abs(source - chance) < 0.03 and model > max(0.9, recent)


def test_the_real_ratings(real_data, mrr):
    chance, source, popularity, model = mrr("recommend.py", real_data / "tables/ml-latest-small", "--epochs", 3)
    assert abs(source - chance) < 0.005 and model > popularity


def test_the_real_messages(real_data, mrr):
    chance, source, recent, model = mrr("temporal.py", real_data / "tables/CollegeMsg.txt", "--epochs", 1)
    assert abs(source - chance) < 0.01 and model > recent
