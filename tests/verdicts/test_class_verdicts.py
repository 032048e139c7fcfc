import numpy as np
import pytest
from scipy.stats import binom

from wsod.verdicts.classes import ClassVerdict, Evidence
from wsod.verdicts.figures import BoxPrecision, TagScores
from wsod.verdicts.signs import companions


def ranked(places, n_images):
    """The scores of a class whose positives have these places, from 0 for the best."""
    labels = np.where(np.isin(np.arange(n_images), places), 1, -1)
    return TagScores.of(np.linspace(1, 0, n_images), labels, 0.9)


def verdict(**changes):
    evidence = {"threshold": 0.5, "positives": 40, "negatives": 200, "held_out": ranked(range(8), 48)}
    return ClassVerdict.of(Evidence(**evidence | changes))


def sample(accepted, current=True):
    return BoxPrecision.of([True] * accepted + [False] * (20 - accepted), current)


@pytest.mark.parametrize("n_images", [26, 48, 500])
def test_coin_flip_tags_are_not_learned(n_images):
    random = np.random.default_rng(0)
    flips = (TagScores.of(random.random(n_images), random.choice([-1, 1], n_images), 0.5) for _ in range(200))
    assert np.mean([verdict(held_out=scores).verdict == "not learned" for scores in flips]) >= 0.96


def test_four_positives_of_48_can_show_a_learned_class():
    assert verdict(held_out=ranked([0, 2, 5, 14], 48)).verdict == "unchecked"
    assert verdict(held_out=ranked([3, 15, 28, 40], 48)).verdict == "not learned"


@pytest.mark.parametrize("held_out", [ranked([0], 48), ranked([], 48), ranked([0, 1], 4), ranked([3, 20], 48)])
def test_too_few_pictures_are_doubtful_unless_the_test_data_tells(held_out):
    assert verdict(held_out=held_out).verdict == "doubtful" and "Too few" in verdict(held_out=held_out).reason
    assert verdict(held_out=held_out, test=ranked(range(8), 48)).verdict == "unchecked"


@pytest.mark.parametrize("n_positives", [4, 24])
def test_a_model_that_gives_one_score_has_learned_nothing(n_positives):
    assert TagScores.of(np.zeros(48), np.where(np.arange(48) < n_positives, 1, -1), 0.5).learned is False


def test_the_figures_of_the_tags():
    scores = TagScores.of(np.array([0.9, 0.5, 0.1, 0.7, 0.2, 0.2, 0.2, 0.9]), np.array([1, 1, 1, *[-1] * 4, 0]), 0.5)
    assert (scores.positives, scores.negatives) == (3, 4)
    assert (scores.precision, scores.recall, scores.false_alarms) == (2 / 3, 2 / 3, 1 / 4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"negatives": 2}, "in 40 of 42 pictures"),
        ({"negatives": 0, "held_out": ranked(range(8), 8)}, "from its name and the box prior"),
        ({"companion": "rail"}, "comes with 'rail'"),
        ({"side": 1.2}, "too small"),
        ({"agreement": 0.2}, "only 20%"),
        ({"held_out": None}, "No pictures were held out"),
    ],
)
def test_signs_make_a_class_doubtful(changes, words):
    assert verdict(**changes).verdict == "doubtful" and words in verdict(**changes).reason


def test_a_class_that_nobody_looked_at_is_unchecked_at_best():
    assert verdict(side=6.0, agreement=1.0).verdict == "unchecked"


def test_a_class_that_is_everywhere_is_nobodys_companion():
    labels = np.array([[1, 1, -1, 1]] * 4 + [[-1, -1, 1, 1]] * 6)
    assert companions(["train", "rail", "cat", "sky"], labels) == ["rail", "train", None, None]


def test_a_checked_class_says_what_the_check_found():
    good, bad = verdict(box_precision=sample(19), agreement=0.2), verdict(box_precision=sample(3))
    assert good.verdict == bad.verdict == "checked"
    assert "are good" in good.reason and "95%" in good.reason and "export" in good.next_step
    assert "are bad: only 3 of 20" in bad.reason and "Do not use" in bad.next_step


def test_an_earlier_models_sample_says_so_and_hides_no_failure():
    assert "An earlier model's" in verdict(box_precision=sample(19, False)).reason
    assert verdict(box_precision=sample(19, False), held_out=ranked(range(0, 48, 2), 48)).verdict == "not learned"


def test_the_interval_holds_every_precision_nine_times_in_ten():
    intervals = [sample(accepted) for accepted in range(21)]
    for truth in np.linspace(0, 1, 51):
        holding = [found.accepted for found in intervals if found.low <= truth <= found.high]
        assert binom.pmf(holding, 20, truth).sum() >= 0.9
