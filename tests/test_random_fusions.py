"""Seeded random fusions give the same values once they are split."""

import random

import numpy as np
import pytest

import hloprof

SIDE = 8
SQUARE, ROW = f"f32[{SIDE},{SIDE}]{{1,0}}", f"f32[{SIDE}]{{0}}"
UNARY = ["negate", "abs", "sine", "tanh", "copy"]
BINARY = ["add", "subtract", "multiply", "maximum", "minimum"]


def random_fusion(rng):
    """Each step makes a square of earlier ones, with no jump that rounding could set off."""
    count = rng.randint(1, 3)
    lines = [f"p{n} = {SQUARE} parameter({n})" for n in range(count)]
    values = [f"p{n}" for n in range(count)]

    def emit(shape, operation):
        lines.append(f"v{len(lines)} = {shape} {operation}")
        return f"v{len(lines) - 1}"

    def scalar(kind="f32"):
        return emit(f"{kind}[]", f"constant({rng.randint(-2, SIDE)})")

    def part(a):
        start = f"{scalar('s32')}, {scalar('s32')}"
        return emit("f32[3,2]{1,0}", f"dynamic-slice({a}, {start}), dynamic_slice_sizes={{3,2}}")

    def reduced(a):
        zero, axis = emit("f32[]", "constant(0)"), rng.randint(0, 1)
        return emit(ROW, f"reduce({a}, {zero}), dimensions={{{axis}}}, to_apply=sum")

    def joined(a, b):
        cut = rng.randint(1, SIDE - 1)
        top = emit(f"f32[{cut},{SIDE}]{{1,0}}", f"slice({a}), slice={{[0:{cut}], [0:{SIDE}]}}")
        rest = f"slice({b}), slice={{[{cut}:{SIDE}], [0:{SIDE}]}}"
        bottom = emit(f"f32[{SIDE - cut},{SIDE}]{{1,0}}", rest)
        return f"concatenate({bottom}, {top}), dimensions={{0}}"

    def mask():
        rows, columns = (emit("s32[8,8]{1,0}", f"iota(), iota_dimension={n}") for n in (0, 1))
        return emit("pred[8,8]{1,0}", f"compare({rows}, {columns}), direction=LT")

    steps = [
        lambda a, b: f"{rng.choice(UNARY)}({a})",
        lambda a, b: f"{rng.choice(BINARY)}({a}, {b})",
        lambda a, b: f"add({a}, {emit(SQUARE, f'broadcast({scalar()}), dimensions={{}}')})",
        lambda a, b: f"transpose({a}), dimensions={{1,0}}",
        lambda a, b: f"reverse({a}), dimensions={{{rng.randint(0, 1)}}}",
        lambda a, b: f"broadcast({reduced(a)}), dimensions={{{rng.randint(0, 1)}}}",
        lambda a, b: f"dynamic-update-slice({a}, {part(b)}, {scalar('s32')}, {scalar('s32')})",
        lambda a, b: f"pad({part(a)}, {scalar()}), padding=1_2_1x6_0",
        lambda a, b: f"bitcast({emit('f32[64]{0}', f'reshape({a})')})",
        lambda a, b: f"select({mask()}, {a}, {b})",
        joined,
    ]
    for _ in range(rng.randint(2, 8)):
        values.append(emit(SQUARE, rng.choice(steps)(rng.choice(values), rng.choice(values))))
    total = values[0]
    for value in values[1:]:  # So that every step counts in the result.
        total = emit(SQUARE, f"add({total}, {value})")
    body, operands = "\n".join(lines), ", ".join(f"x{n}" for n in range(count))
    parameters = "\n".join(f"x{n} = {SQUARE} parameter({n})" for n in range(count))
    return (
        count,
        f"""HloModule random, is_scheduled=true
        sum {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }}
        fused {{ {body} }}
        ENTRY main {{ {parameters}
          ROOT y = {SQUARE} fusion({operands}), kind=kLoop, calls=fused }}""",
    )


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(3)
def test_a_split_fusion_computes_the_same(seed, stub_of_text):
    count, text = random_fusion(random.Random(seed))
    arguments = np.random.default_rng(seed).standard_normal((count, SIDE, SIDE), np.float32)
    function = stub_of_text(text, arguments[0])
    expected = function(*arguments)
    found, profile = hloprof.measure(function, "split", iterations=1, warmup=1)(*arguments)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
    fused = [row["alone_us"] for row in profile.rows() if row["fusion"] == "y"]
    assert len(fused) > 2 and None not in fused
