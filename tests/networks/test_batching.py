import time
from weakref import WeakKeyDictionary

import pytest
import torch

from wsod.networks.batching import Batcher
from wsod.runtime import threads


@pytest.fixture(autouse=True)
def empty_waiting_rooms(monkeypatch):
    monkeypatch.setattr(threads, "WAITING_ROOMS", rooms := WeakKeyDictionary())
    monkeypatch.setattr("wsod.networks.batching.WAITING_ROOMS", rooms)


@pytest.mark.parametrize("signs", [(1,), (1, -1)])
def test_two_cores_fill_the_batches(monkeypatch, signs):
    monkeypatch.setattr(threads, "core_count", lambda: 2)
    monkeypatch.setattr("wsod.networks.batching.FILL_SECONDS", 0.3)
    shapes = []

    def network(batch):
        shapes.append(tuple(batch.shape))
        time.sleep(0.002)
        return batch[:, 0].tolist()

    def describe(number):
        return batcher([torch.full((1, 1 + number // 200), sign * number) for sign in signs])

    batcher = Batcher(network, 10)
    assert list(threads.thread_map(describe, range(400))) == [[sign * n for sign in signs] for n in range(400)]
    assert set(shapes) == {(8, 1), (8, 2)}
    assert 400 * len(signs) / (8 * len(shapes)) > 0.85


def test_a_failed_batch_raises_in_its_callers():
    with pytest.raises(ZeroDivisionError):
        Batcher(lambda _: 1 / 0, 2)([torch.zeros(1, 1)] * 3)
