"""Models, exact values and simulation, beside QuantEcon and Gymnasium."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from harness import best_time, duration, race, report, run_peer

import robust_bps_lib as rb
from robust_bps_lib.examples import garnet, random_policy


def against_quantecon() -> None:
    mdp = garnet(500, 10, 500, horizon=50, rng=0)
    with tempfile.TemporaryDirectory() as folder:
        tables = Path(folder, "tables.npz")
        np.savez(tables, rewards=mdp.expected_payoff(0), transitions=mdp.transitions)
        peer = run_peer("peers", "quantecon_induction.py", tables, mdp.horizon)
    assert np.isclose(peer["value"], rb.value(mdp, rb.optimal_policy(mdp)))
    ours = best_time(lambda: rb.optimal_policy(mdp))
    race("`optimal_policy`, dense 500×10×50", ours, "QuantEcon", peer["seconds"], ratio=1)
    every_step = best_time(lambda: rb.value(mdp, np.zeros(500, dtype=int)))
    report("`value` on that model, which cannot stop early", every_step)


def against_gymnasium() -> None:
    env = gymnasium.make("FrozenLake-v1")
    mdp = rb.MDP.from_gymnasium(env)
    policy = np.full((16, 4), 0.25)
    actions = np.random.default_rng(0).integers(4, size=50_000).tolist()

    def step_through() -> None:
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    simulate = partial(rb.simulate, mdp, policy, episodes=20_000, rng=0)
    ours = best_time(simulate) / len(simulate()) * 1e6
    theirs = best_time(step_through) / len(actions) * 1e6
    race("`simulate`, FrozenLake, per million steps", ours, "Gymnasium", theirs, ratio=30)


def at_two_sizes() -> None:
    times: dict[str, list[str]] = {}
    for states, episodes in [(30, 1_000), (300, 10_000)]:
        mdp = garnet(states, 10, 10, horizon=50, rng=0)
        policy, rewards = random_policy(mdp, rng=0), mdp.expected_payoff(0)
        for name, work in {
            "MDP": partial(rb.MDP, mdp.transitions, rewards=rewards, initial=0, horizon=50),
            "value": partial(rb.value, mdp, policy),
            "optimal_policy": partial(rb.optimal_policy, mdp),
            "simulate": partial(rb.simulate, mdp, policy, episodes=episodes, rng=0),
        }.items():
            times.setdefault(name, []).append(duration(best_time(work, budget=0.3)))
    for name, measured in times.items():
        sizes = "30 / 300 states" + ", 1,000 / 10,000 episodes" * (name == "simulate")
        report(f"`{name}`, {sizes}, 10 actions, H = 50", " / ".join(measured))
    taxi = gymnasium.make("Taxi-v4")
    report("`MDP.from_gymnasium`, Taxi", best_time(lambda: rb.MDP.from_gymnasium(taxi)))


def all_checks() -> None:
    command = [sys.executable, "-m", "robust_bps_lib"]
    seconds = best_time(lambda: subprocess.run(command, check=True, capture_output=True))
    report("`python -m robust_bps_lib`", seconds, "20 s", seconds <= 20)


if __name__ == "__main__":
    against_quantecon()
    against_gymnasium()
    at_two_sizes()
    all_checks()
