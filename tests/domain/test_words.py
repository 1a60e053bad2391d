import pytest

from worker.domain.words import roughly


@pytest.mark.parametrize(
    "value, spread, said",
    [
        (0.0098, 3, "0"),
        (-0.0098, 3, "0"),
        (0.0098, 0.004, "0.0098"),
        (-1.26, 3, "-1.3"),
        (523.4, 200, "520"),
        (2019.3, 6, "2,019"),
        (48.8566, 0.1, "48.86"),
        (7.0, 1e-20, "7"),
    ],
)
def test_a_number_is_as_precise_as_its_spread_warrants(value, spread, said):
    assert roughly(value, spread) == said


def test_an_amount_has_two_significant_figures():
    assert [roughly(value) for value in (0.0098, 7.46, 5432.1)] == ["0.0098", "7.5", "5,400"]
