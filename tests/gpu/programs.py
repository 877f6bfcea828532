"""The samples as functions and arguments."""

import jax

from workloads import WORKLOADS

UNTUNED = {"xla_gpu_experimental_enable_fusion_autotuner": False}
"""For programs whose kernels are compared: the autotuner might give only one to Triton."""


def _flax_step():
    """The training step of flax_job.py, as a pure function."""
    from flax import nnx

    import flax_job

    size, model, optimizer = flax_job.set_up()
    structure, state = nnx.split((model, optimizer))
    leaves, tree = jax.tree.flatten(state)

    def step(leaves, tokens):
        objects = nnx.merge(structure, tree.unflatten(leaves))
        return flax_job.train_step(*objects, tokens), jax.tree.leaves(nnx.state(objects))

    return step, (leaves, flax_job.make_batch(1, size))


def _chain():
    """Kernels of some microseconds that do little but move memory."""

    def chain(x):
        for number in range(300):
            x = jax.lax.optimization_barrier(x * 0.5 + number)
        return x

    return chain, (jax.numpy.ones(4 << 20),)


PROGRAMS = WORKLOADS | {"flax_job": _flax_step}
TIMED_PROGRAMS = PROGRAMS | {"chain": _chain}


def jitted_as(name, function, **options):
    """A new function, which none of JAX's caches knows."""

    def call(*arguments):
        return function(*arguments)

    call.__name__ = name
    return jax.jit(call, **options)
