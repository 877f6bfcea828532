"""Seeded random fusions, as HLO text."""

SIDE = 8
SQUARE, ROW = f"f32[{SIDE},{SIDE}]{{1,0}}", f"f32[{SIDE}]{{0}}"
UNARY = ["negate", "abs", "sine", "tanh", "copy"]
BINARY = ["add", "subtract", "multiply", "maximum", "minimum"]


def random_fusion(rng, is_for_probes=False, is_for_gpu=False):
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

    def scattered(a, b):
        rows = emit("s32[8,1]{1,0}", "iota(), iota_dimension=0")
        rows = emit("s32[8,1]{1,0}", f"multiply({rows}, {rows})")
        b = emit("f32[8,1,8]{2,1,0}", f"bitcast({b})")
        window = "update_window_dims={1,2}, inserted_window_dims={}"
        places = "index_vector_dim=1, scatter_dims_to_operand_dims={0}"
        return f"scatter({a}, {rows}, {b}), {window}, {places}, to_apply=sum"

    def updated(a, b):
        return f"dynamic-update-slice({a}, {part(b)}, {scalar('s32')}, {scalar('s32')})"

    def strided(a, _):
        half = emit("f32[8,4]{1,0}", f"slice({a}), slice={{[0:8], [{rng.randint(0, 1)}:8:2]}}")
        return f"concatenate({half}, {half}), dimensions={{1}}"

    def window(a, _):
        return f"reduce-window({a}, {scalar()}), window={{size=3x2 pad=1_1x0_1}}, to_apply=sum"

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
        updated,
        lambda a, b: f"pad({part(a)}, {scalar()}), padding=1_2_1x6_0",
        lambda a, b: f"bitcast({emit('f32[64]{0}', f'reshape({a})')})",
        lambda a, b: f"select({mask()}, {a}, {b})",
        joined,
    ]
    steps += [strided, window] * is_for_probes
    for _ in range(rng.randint(2, 8)):
        values.append(emit(SQUARE, rng.choice(steps)(rng.choice(values), rng.choice(values))))
    total = values[0]
    for value in values[1:]:  # So that every step counts in the result.
        total = emit(SQUARE, f"add({total}, {value})")
    result, kind = SQUARE, "kLoop"
    ending = rng.choice(["sum", "pair", "scatter", "update"]) if is_for_probes else "sum"
    if ending == "pair":
        result = f"({SQUARE}, {SQUARE})"
        emit(result, f"tuple({total}, {emit(SQUARE, f'cosine({total})')})")
    elif ending != "sum":
        # XLA updates in place only what nothing else in the fusion reads.
        lines.append(f"p{count} = {SQUARE} parameter({count})")
        emit(SQUARE, (scattered if ending == "scatter" else updated)(f"p{count}", total))
        count, kind = count + 1, "kInput" if ending == "scatter" and is_for_gpu else kind
    body, operands = "\n".join(lines), ", ".join(f"x{n}" for n in range(count))
    inputs = "\n".join(
        f"a{n} = {SQUARE} parameter({n}) x{n} = {SQUARE} copy(a{n})" for n in range(count)
    )
    pair = f"r = {SQUARE} get-tuple-element(y), index=1"
    rest = f"{pair} z = {SQUARE} copy(r)" if ending == "pair" else ""
    return (
        count,
        f"""HloModule random, is_scheduled=true
        sum {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }}
        fused {{ {body} }}
        ENTRY main {{ {inputs}
          y = {result} fusion({operands}), kind={kind}, calls=fused {rest} }}""",
    )
