import numpy as np
import pytest

from robust_bps_lib.behavior import Adam, LinearSoftmax, Network, Table, radial_features

FEATURES = radial_features(4, 3)
FAMILIES = [Table(), LinearSoftmax(FEATURES), Network(width=5), Network(FEATURES)]


def rows(*shape):
    table = np.random.default_rng(0).dirichlet(np.ones(shape[-1]), size=shape[:-1])
    table[..., 0, 0] = 0
    return table / table.sum(-1, keepdims=True)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("role", "shape"),
    [
        ("policy", (4, 3)),
        ("policy", (2, 4, 3)),
        ("transitions", (4, 3, 4)),
        ("transitions", (2, 4, 3, 4)),
    ],
)
def test_starts_at_the_base_and_pulls_back_like_finite_differences(family, role, shape):
    base, rng = rows(*shape), np.random.default_rng(1)
    tables = getattr(family, role)(base)
    assert tables.evaluate(tables.initial)[0] == pytest.approx(base)

    point, direction = 0.2 * rng.normal(size=(2, tables.initial.size))
    slope = rng.normal(size=shape)
    table, pull_back = tables.evaluate(point)
    assert table.sum(-1) == pytest.approx(1) and ((table == 0) == (base == 0)).all()
    up, down = (np.vdot(slope, tables.evaluate(point + h * direction)[0]) for h in (1e-6, -1e-6))
    assert pull_back(slope) @ direction == pytest.approx((up - down) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_ratio_bound_holds_at_the_corners_of_the_box(family):
    target, rng = rows(4, 3), np.random.default_rng(2)
    tables = family.policy(target, max_ratio=3)
    for _ in range(20):
        table = tables.evaluate(tables.project(1e6 * rng.normal(size=tables.initial.size)))[0]
        assert (target <= 3 * table + 1e-15).all()


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_adam_follows_the_published_recursion_in_any_units(unit):
    move, mean, square = Adam().start(), 0, 0
    for i, gradient in enumerate(np.random.default_rng(0).normal(size=(30, 4)), 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected = 1e-3 * mean / (1 - 0.9**i) / np.sqrt(square / (1 - 0.999**i))
        assert move(unit * gradient) == pytest.approx(expected, rel=1e-6)


def test_refusals():
    with pytest.raises(ValueError, match=r"features has shape \(4, 3\): expected \(5, d\)"):
        LinearSoftmax(FEATURES).policy(rows(5, 2))
    with pytest.raises(ValueError, match="max_ratio"):
        Table().policy(rows(5, 2), max_ratio=0.5)
    with pytest.raises(ValueError, match="rate"):
        Adam(-1)
