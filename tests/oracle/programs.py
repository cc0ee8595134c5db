"""Random programs and inputs. A program grows by trying words, and keeps those that the model can run."""

import contextlib
import random
import re
from dataclasses import dataclass

import numpy as np
from model import Run
from values import TYPES, Fault, Invalid, Unsure, rehearsal

# In these, `#` is a small number, `~` a small one of either sign, `$` a name, and `@` an operand.
TEMPLATES = """
SWAP | SWAP | SWAP | MAP | MAP | MAP | MAP | MAP($) | RET | RET | ROT | ROLL(#) | :permute(1, 2, 0)
AS a | AS b | $ | $ | :reverse | :at(~) | :at([0, -1, 0]) | :at([[1, 0], [0, 0]]) | :slice(~)
:slice(~, ~) | :slice(#, 99999999, #) | :flatten | :flatten | :split(#) | :windows(#) | :repeat(#)
:diagonal | :length :iota | :concat(@) | :sparse | :dense | :at(:length :iota :reverse)
:neg | :abs | :sign | :sqrt | :exp | :log | :log2 | :log10 | :log1p | :sin | :cos | :tanh | :floor
:ceil | :round | :round(~) | :re | :im | :conj | :add(@) | :add(@) | :sub(@) | :sub(@) | :mul(@)
:mul(@) | :div(@) | :pow(@) | :pow(-0.5) | :mod(@) | :square | :minimum(@) | :maximum(@) | :clip(-1, 2)
:eq(@) | :ne(@) | :lt(@) | :le(@) | :gt(@) | :ge(@) | :and(@) | :or(@) | :not | :isnan | :select(@, @)
:bool | :i8 | :i16 | :i32 | :i64 | :u8 | :u16 | :u32 | :u64 | :f16 | :f32 | :f64 | :c64 | :c128
:sum | :sum | :sum | :product | :min | :max | :argmin | :argmax | :nanmin | :nanmax | :nansum | :any
:all | :mean | :mean | :mean | :nanmean | :var | :std | :std | :sample_var | :sample_std | :norm
:sub(:mean) | :sub(:mean) :div(:std) | :softmax | :median | :quantile(0.3) | :cumsum | :sort | :argsort
:cummax | :cummin | :cumproduct | :logsumexp | :bf16
:sum_by(:length :iota :mod(3), 3) | :mul(@) :sum | :sub(@) :square :sum | :nnz | :trace
:matmul($) | :matmul($) | :matmul(SWAP) | :gram | :gram | :add(SWAP) :eigenvalues | :solve(v)
:reflexive_closure | :transitive_closure | :boolean_product(SWAP) | MAP AS r $ MAP :mul(r) :sum RET RET
TIMES(#) :reverse :add(@) RET | TIMES(2) :sub(:max) RET | AS c 0 TIMES(#) c :neg AS c :sum :sum RET :add(c)
:ravel | :diff | :put(~, @) | :put([1, -1, 1], @) | :put(:length :iota :mod(2), :reverse) | OUT r#
AS s 0 FOLD(s) :mul(0.5) :add(s) RET | AS s 0 SCAN(s) :maximum(s) RET | AS s 1 SCAN(s) :mul(s) RET
AS s :at(0) FOLD(s, t) :add(s) :minimum(t) RET | TIMES(#) :mul(2) OUT r# RET | MAP :neg OUT r# RET
AS s :length :iota AS i s FOLD(i) :put(i, :at(i :sub(1)) :neg) RET
TIMES(5) :add(1) UNTIL(:ravel :sum :gt(~)) | AS s 0 FOLD(s) :add(s) UNTIL(:ravel :sum :gt(#))
"""
# These are allowed only where no scope is open.
OUTERMOST = """
:filter(:gt(0)) | :filter(MAP :sum :gt(0)) | :filter(:length :iota :mod(3)) | OUT r# | OUT r#
TIMES(4) :mul(2) UNTIL(:gt(5) :nnz :gt(#)) | TIMES(4) :add(1) OUT r# UNTIL(:gt(2) :nnz)
AS s 0 SCAN(s) :add(s) UNTIL(:nnz :gt(#))
"""
OPERANDS = (
    "# | ~ | 0 | 0.5 | 0.1 | 2i | true | $ | $ | $ | $ | SWAP | :reverse | :max | :sum | :at(0)"
)
LENGTHS = [0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 12, 16, 17, 33, 65, 130]
COMMON_TYPES = [*TYPES, *["f64"] * 8, *["f32"] * 4, "i64", "i64", "i64", "c128"]
FAMILIES = ["halves"] * 5 + ["normal"] * 3 + ["constant", "constant", "offset", "huge", "tiny"]
# The length that a large case's long dimension has while its program is chosen.
STAND_IN = 24


def choices(text):
    return [choice.strip() for choice in re.split(r"[|\n]", text.strip())]


def expand(rng, template):
    def piece(match):
        match match[0]:
            case "#":
                return str(rng.randint(1, 4))
            case "~":
                return str(rng.randint(-3, 3))
            case "$":
                return rng.choice("xxyyvtwab")
        return expand(rng, rng.choice(choices(OPERANDS)))

    return re.sub("[#~$@]", piece, template)


def elements(rng, dtype, shape, family):
    """Values of one family. Most families are those on which arithmetic tends to go wrong."""
    if dtype.kind == "c":
        data = np.empty(shape, dtype)
        data.real, data.imag = (elements(rng, data.real.dtype, shape, family) for _ in "ri")
        return data
    small = rng.integers(-4, 5, shape)
    if dtype.kind == "b":
        return small > 0
    if dtype.kind in "iu":
        limits, small = np.iinfo(dtype), (abs(small) if dtype.kind == "u" else small)
        match family:
            case "huge":
                return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            case "offset" | "constant":
                return (limits.max // 5 + small * (family == "offset")).astype(dtype)
        return small.astype(dtype)
    limits = np.finfo(dtype)
    match family:
        case "halves":
            data = small / 2
        case "constant":
            data = np.broadcast_to(
                rng.uniform(0.05, 9, shape[1:] if rng.random() < 0.5 else ()), shape
            )
        case "offset":
            data = (1 / float(limits.eps) + small) * rng.choice(
                [1, 3e-6, 256 ** (dtype.itemsize > 2)]
            )
        case "huge":
            data = rng.uniform(rng.choice([-1, 0.5]), 1, shape) * float(limits.max)
        case "tiny":
            data = rng.uniform(-1, 1, shape) * float(limits.tiny) * rng.choice([0.01, 10, 1e6])
        case _:
            data = rng.standard_normal(shape)
    return np.array(data, dtype)


def inputs_for(seed, shape):
    """The same seed gives the same types and families at any shape."""
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    main, family = pick.choice(COMMON_TYPES), pick.choice(FAMILIES)
    density, has_gaps = pick.choice([1, 1, 1, 0.5, 0.1]), pick.random() < 0.15
    shapes = {"x": shape, "y": shape, "v": shape[-1:], "t": shape[:1]}
    shapes["w"] = (shape[-1], pick.choice([1, 2, 5, 17] if shape[-1] < 1000 else [2]))
    inputs = {}
    for name, own in shapes.items():
        dtype = TYPES[pick.choice(COMMON_TYPES) if pick.random() < 0.2 else main]
        data = np.array(elements(rng, dtype, own, family))
        data[rng.random(own) >= density] = 0
        if has_gaps and dtype.kind == "f":
            gaps = rng.random(own) < 0.05
            data[gaps] = rng.choice([np.nan, np.nan, np.inf, -np.inf], gaps.sum())
        inputs[name] = np.asfortranarray(data) if pick.random() < 0.2 else data
    return inputs


@dataclass
class Case:
    text: str
    inputs: dict
    # The results by name, where a lone one is called None, or else the code of the error.
    want: dict | str
    is_finite: bool


def open_scopes(text):
    return len(re.findall(r"MAP|TIMES|FOLD|SCAN", text)) - len(re.findall(r"RET|UNTIL", text))


def outcome(words, inputs, largest, steps):
    text = " ".join(words)
    if "OUT" in text:
        text += " RET" * open_scopes(text) + " OUT last"
    used = {name: data for name, data in inputs.items() if re.search(rf"\b{name}\b", f"x {text}")}
    try:
        run = Run(text, inputs, largest, steps)
    except Fault as fault:
        return Case(text, used, fault.args[0], False)
    is_finite = run.is_finite and all(np.isfinite(data).all() for data in used.values())
    return Case(text, used, run.results or {None: run.target}, is_finite)


def grow(rng, inputs):
    words, wanted = [], rng.randint(1, 6)
    for _ in range(60):
        is_outermost = open_scopes(" ".join(words)) == 0
        word = expand(rng, rng.choice(choices(TEMPLATES) + choices(OUTERMOST) * is_outermost))
        if any(result in " ".join(words) for result in re.findall(r"OUT \w+", word)):
            continue
        with contextlib.suppress(Invalid, Unsure):
            case = outcome([*words, word], inputs, 20_000, 5_000)
            if not isinstance(case.want, str):
                words.append(word)
            # A fault is certain to be reported only if its value reaches a result.
            elif " " not in word.replace(", ", "") and all(data.size for data in inputs.values()):
                with contextlib.suppress(Invalid):
                    if rng.random() < 0.3 and reaches_result([*words, word], inputs):
                        return [*words, word]
        if len(words) >= wanted:
            break
    return words


def reaches_result(words, inputs):
    with rehearsal():
        return all(value.data.size for value in outcome(words, inputs, 20_000, 5_000).want.values())


def case(seed, volume=None):
    """The case for a seed, unless the model cannot judge it. With a `volume`, `x` has about that many elements."""
    rng = random.Random(seed)
    while True:
        shape = [
            rng.choice(LENGTHS[3 * bool(volume) :])
            for _ in range(rng.choice([1, 2, 2, 2, 2, 3, 3, 4]))
        ]
        if len(shape) > 1 and rng.random() < 0.25:
            shape[1] = shape[0]
        long = rng.choice([0, rng.randrange(len(shape))])
        if volume:
            shape[long] = STAND_IN
        if np.prod(np.maximum(shape, 1)) <= (4000 if volume else 600):
            break
    inputs = inputs_for(seed, tuple(shape))
    words = grow(rng, inputs)
    if volume:
        shape[long] = volume // int(np.prod(shape)) * STAND_IN + 12
        inputs = inputs_for(seed, tuple(shape))
    try:
        found = outcome(words, inputs, 4 * (volume or 5000), 20_000)
        # The fault must be the last word's, as it was when the program was chosen.
        is_early = volume and isinstance(found.want, str)
    except (Invalid, Unsure):
        return None
    return None if is_early else found
