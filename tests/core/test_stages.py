import math
import time

import numpy as np
import pytest
import torch

from feat.core.budget import Budget
from feat.core.schedules import best_length, even_steps, steps_for, steps_per_stretch
from feat.core.smc import run_smc
from feat.core.stages import Stages
from feat.core.task import Task, WhenLate


class Counting(Task):
    def __init__(self, slices=4, when_late=WhenLate.STOP):
        super().__init__(slices, torch.Generator())
        self.total, self.worked, self.when_late = torch.zeros(1), [], when_late

    def tensors(self):
        return {"total": self.total}

    def work(self, index):
        self.worked.append(index)
        self.total += torch.rand(1, generator=self.generator)


@pytest.mark.parametrize(
    ("when_late", "worked", "shortened"),
    [("STOP", [0], True), ("SKIP_TO_END", [0, 3], True), ("FINISH", [0, 1, 2, 3], False), ("PAUSE", [0], False)],
)
def test_what_a_late_task_does(when_late, worked, shortened):
    task = Counting(when_late=WhenLate[when_late])
    assert Stages("A", 0, Budget(time.monotonic() - 1)).complete("a", "a", task, 1.0) is shortened
    assert task.worked == worked


def test_a_checkpoint_serves_only_after_the_stages_that_it_was_built_on(tmp_path):
    def worked(budget):
        stages, tasks = Stages("A", 0, budget, folder=tmp_path), [Counting(), Counting(when_late=WhenLate.FINISH)]
        for key, task in zip("ab", tasks, strict=True):
            stages.complete(key, key, task, 1.0)
        return [len(task.worked) for task in tasks]

    late = Budget(time.monotonic() - 1)
    assert [worked(late), worked(late), worked(Budget()), worked(Budget())] == [[1, 4], [0, 0], [4, 4], [0, 0]]
    (tmp_path / "a.safetensors").unlink()
    assert worked(Budget()) == [4, 0]


def test_steps_follow_the_thermodynamic_length():
    np.testing.assert_allclose(even_steps([3, 1], [0, 0.375, 0.75, 1]), [0, 0.25, 0.5, 1])
    steps = steps_per_stretch(lengths := np.array([3.0, 1.0]), 0.5)
    assert (lengths**2 / steps).sum() == pytest.approx(0.5) and steps.sum() == steps_for(16, 0.5)
    assert best_length([1, 2, 4, 8], lambda n: min(n, 4), lambda old, new: new > old, lambda _: False) == (4, 4)


def test_resampling_leaves_the_mean_weight_unbiased():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(4000 * 4, generator=generator).double()

    def steps():
        for _ in range(3):
            yield 0.3 * x, 0.95

    log_weights = run_smc(steps(), lambda parents: x.copy_(x[parents]), x.new_zeros(4000, 4), generator)
    z = log_weights.exp().mean(1)
    assert float(z.mean()) == pytest.approx(math.exp(0.9**2 / 2), abs=4 * float(z.std()) / 4000**0.5)
