"""Whether a retraining confirms a record, from synthetic scores."""

import pytest

from pconv.commands.verify_retraining import compare_with_record
from pconv.records.run_info import TrainingAttempt
from tests.support.fake_results import make_results

pytestmark = pytest.mark.usefixtures("study")


def compare(recorded_scores, new_score, *, device, is_cpu):
    """Compare the first seed, recorded on the device "A", with a retraining on `device`."""
    cell_result = make_results("pair", lambda _: recorded_scores).cell_results[0]
    run = cell_result.runs[0]
    run.run_info.starts = [TrainingAttempt.create(0, "A", 1, "eager")]
    new_info = run.run_info.model_copy(
        update={
            "starts": [TrainingAttempt.create(0, device, 1, "eager")],
            "weights_sha256": {"generator": "other"},
        }
    )
    new_scores = {} if new_score is None else {"fd": new_score}
    return compare_with_record(run, cell_result, new_info, new_scores, is_cpu=is_cpu)


@pytest.mark.parametrize("new_score", [10, 10.01, None])
def test_any_difference_fails_on_the_same_cpu(new_score):
    assert not compare([10, 11, 12], new_score, device="A", is_cpu=True)


# For log(10, 11, 12), mean ± t(0.975; 2) · s · √(1 + 1/3) is log(6.97) to log(17.26).
@pytest.mark.parametrize(("device", "is_cpu"), [("A", False), ("B", True)])
@pytest.mark.parametrize(
    ("new_score", "expected"), [(6.9, False), (7, True), (17.2, True), (17.3, False), (None, False)]
)
def test_other_environment_needs_a_score_within_the_seeds_spread(
    device, is_cpu, new_score, expected
):
    assert compare([10, 11, 12], new_score, device=device, is_cpu=is_cpu) == expected


def test_single_seed_cannot_confirm_a_different_score(capsys):
    assert not compare([10], 10.01, device="B", is_cpu=True)
    assert "needs the scores of at least 2 seeds" in capsys.readouterr().out
