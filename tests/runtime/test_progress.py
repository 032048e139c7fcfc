"""Progress in a batch log."""

from types import SimpleNamespace

from wsod.runtime import progress


def test_a_slow_first_step_does_not_count_towards_the_time_left(monkeypatch):
    lines, clock = [], iter([0, 40, *range(50, 200, 10)])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress.log, "info", lambda text, *values: lines.append(text % values))
    assert list(progress.track(range(4), 10, "features")) == [0, 1, 2, 3]
    assert lines == ["features: 4 of 10, 01:00 left"]
