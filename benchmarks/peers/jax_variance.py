"""The variance recursion under `jax.jit(value_and_grad)`. Arguments: the .npz file, the horizon.

It is timed both as one would write it first and with the actions summed out beforehand, as the
library does, in double precision.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from harness import best_time

jax.config.update("jax_enable_x64", True)
tables, horizon = dict(np.load(sys.argv[1])), int(sys.argv[2])
rewards, target, initial = (jnp.asarray(tables[name]) for name in ("rewards", "target", "initial"))
arguments = jnp.asarray(tables["transitions"]), jnp.asarray(tables["behavior"])


def variance(step):
    start = jnp.zeros((len(initial), 4)).at[:, 0].set(1)
    moments = jax.lax.scan(lambda m, _: (jnp.stack(step(m), 1), None), start, length=horizon)[0]
    return initial @ moments[:, 2] - (initial @ moments[:, 3]) ** 2


def direct(transitions, behavior):
    w = target**2 / behavior

    def step(moments):
        m0, m1, m2, v = jnp.moveaxis(transitions @ moments, -1, 0)
        square = rewards**2 * m0 + 2 * rewards * m1 + m2
        terms = w * m0, w * (rewards * m0 + m1), w * square, target * (rewards + v)
        return [term.sum(1) for term in terms]

    return variance(step)


def collapsed(transitions, behavior):
    w = target**2 / behavior
    weights = jnp.stack([w, w * rewards, w * rewards**2, target])
    a0, a1, a2, chain = jnp.einsum("ksa,san->ksn", weights, transitions)

    def step(moments):
        m0, m1, m2, v = moments.T
        square = a2 @ m0 + 2 * a1 @ m1 + a0 @ m2
        return [a0 @ m0, a1 @ m0 + a0 @ m1, square, (target * rewards).sum(1) + chain @ v]

    return variance(step)


results = {}
for form in (direct, collapsed):
    compiled = jax.jit(jax.value_and_grad(form, argnums=(0, 1)))
    value, (_, by_behavior) = compiled(*arguments)
    seconds = best_time(lambda compiled=compiled: jax.block_until_ready(compiled(*arguments)))
    norm = float(jnp.linalg.norm(by_behavior))
    results[form.__name__] = {"seconds": seconds, "value": float(value), "norm": norm}
print(json.dumps(results))
