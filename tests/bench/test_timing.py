import pytest
import torch

from gprep.bench import timing


@pytest.mark.parametrize(("seconds", "calls"), [(2.0, 4), (2**-10, 2 + 3 * 6)])
def test_the_warm_up_is_left_out_and_short_work_is_called_many_times(monkeypatch, seconds, calls):
    ticks = []
    monkeypatch.setattr("time.perf_counter", lambda: sum(ticks))
    result = timing.measure(lambda: ticks.append(seconds if ticks else 64.0), torch.device("cpu"), repeat=3)
    assert result.runs == (seconds,) * 3
    assert len(ticks) == calls


def test_median_and_spread():
    result = timing.Timing((4.0, 1.0, 2.0))
    assert (result.median, result.spread) == (2.0, 1.5)
