"""A plain interpreter of the language. A `MAP` is a Python loop, and nothing is fused or rewritten."""

import ast
import re
from dataclasses import dataclass, field, replace

import numpy as np
from values import BOOL, Value, cast, common_type, rehearsal, require

from words import WORDS, permute, repeat, top, weak

TOKEN = re.compile(r"\[[-\d.,\s\[\]]*\]|[^\s(),]+\(?|[),]")
SCOPES = ("MAP", "TIMES", "FOLD", "SCAN")


@dataclass
class Node:
    word: str
    operands: list = field(default_factory=list)
    body: list = field(default_factory=list)
    until: list | None = None


def parse_operands(tokens):
    operands = [parse(tokens)]
    while tokens.pop() == ",":
        operands.append(parse(tokens))
    return operands


def parse(tokens):
    """The nodes up to the end of a scope, an operand or the program. Tokens are taken from the end."""
    nodes = []
    while tokens and tokens[-1] not in (")", ",", "RET", "UNTIL("):
        token = tokens.pop()
        node = Node(token.rstrip("("), parse_operands(tokens) if token.endswith("(") else [])
        if node.word in ("AS", "OUT"):
            node.operands = [tokens.pop()]
        elif node.word in SCOPES:
            node.body = parse(tokens)
            if tokens and tokens[-1] in ("RET", "UNTIL(") and tokens.pop() != "RET":
                require(node.word != "MAP")
                [node.until] = parse_operands(tokens)
        nodes.append(node)
    return nodes


def literal(text):
    text = re.sub(r"(\d)i$", r"\1j", text).replace("true", "True").replace("false", "False")
    return weak(np.array(ast.literal_eval(text)))


def rebound(body):
    """The names that a loop's own words bind."""
    for node in body:
        if node.word == "AS":
            yield node.operands[0]
        elif node.word in SCOPES and node.word != "MAP":
            yield from rebound(node.body)


def blank(array):
    """A slice for a rehearsal, which an empty array lacks."""
    return np.zeros(array.shape[1:], array.dtype)


def widened(given, start, end):
    """A weak value takes the type that a round gives it, and a weak scalar its shape too."""
    if start.weak:
        start = replace(cast(start, common_type(start, end)), weak=end.weak)
    if given.weak and given.rank == 0 and end.rank > start.rank:
        return start.moved(
            lambda a: np.broadcast_to(a.flat[0] if a.size else a.dtype.type(), end.shape)
        )
    return start


def stacked(values, like):
    """`values` along a new top dimension. `like` gives their type, even if there are none."""
    if not values:
        return repeat(like, weak(0))
    data, error = np.stack([v.data for v in values]), np.stack([v.error for v in values])
    return Value(data, like.weak, error, like.is_product)


class Run:
    """One run of a program. `largest` limits each array, and `steps` the words that are applied."""

    def __init__(self, text, inputs, largest, steps):
        self.largest, self.steps = largest, steps
        # Whether every float so far is finite.
        self.is_finite = True
        self.results = {}
        tokens = TOKEN.findall(text)[::-1]
        nodes = parse(tokens)
        require(not tokens)
        names = {name: Value(data) for name, data in inputs.items()}
        with np.errstate(all="ignore"):
            self.target = self.block(nodes, names["x"], names)

    def block(self, nodes, target, names):
        for node in nodes:
            target = self.node(node, target, names)
            self.steps -= 1
            require(self.steps > 0 and np.prod(np.maximum(target.shape, 1.0)) <= self.largest)
            self.is_finite &= bool(np.isfinite(target.data).all())
        return target

    def operand(self, nodes, target, names):
        return self.block(nodes, target, dict(names))

    def node(self, node, target, names):
        match node.word:
            case "AS":
                names[node.operands[0]] = target
                return target
            case "OUT":
                self.results[node.operands[0]] = target
                return target
            case "MAP":
                return self.map(node, target, names)
            case "TIMES" | "FOLD" | "SCAN":
                return self.loop(node, target, names)
        operands = [self.operand(operand, target, names) for operand in node.operands]
        match node.word:
            case "SWAP" | "ROT" | "ROLL":
                depth = operands[0].integer() if operands else 1 + (node.word == "ROT")
                return permute(target, *map(weak, [depth, *range(depth)]))
            case word if word.startswith(":"):
                return WORDS[word[1:]](target, *operands)
            case name if name.isidentifier() and name not in ("true", "false"):
                require(name in names)
                return names[name]
        return literal(node.word)

    def map(self, node, target, names):
        stepped = [operand[0].word for operand in node.operands]
        require(all(name in names and top(names[name]) == top(target) for name in stepped))

        def body(pick):
            slices = {name: names[name].moved(pick) for name in stepped}
            return self.inside(node.body, target.moved(pick), names | slices)

        if not top(target):
            with rehearsal():
                return self.collect([], body(blank))
        steps, first = self.steps, body(lambda a: a[0])
        require((steps - self.steps + 1) * top(target) < steps)
        require(first[None].data.size * top(target) <= self.largest)
        rest = [body(lambda a, k=k: a[k]) for k in range(1, top(target))]
        return self.collect([first, *rest], first)

    def inside(self, body, target, names):
        """What one slice or round gives: its named results, and its target under the name None."""
        outer, self.results = self.results, {}
        target = self.block(body, target, names)
        own, self.results = self.results, outer
        return own | {None: target}

    def collect(self, given, like):
        """Names the results of all slices or rounds, and returns their targets."""
        results = {name: stacked([each[name] for each in given], like[name]) for name in like}
        target = results.pop(None)
        self.results |= results
        return target

    def loop(self, node, target, names):
        stepped = [] if node.word == "TIMES" else [operand[0].word for operand in node.operands]
        require(
            all(name in names and top(names[name]) == top(names[stepped[0]]) for name in stepped)
        )
        rounds = (
            top(names[stepped[0]])
            if stepped
            else self.operand(node.operands[0], target, names).integer()
        )
        carried = [
            name
            for name in dict.fromkeys(rebound(node.body))
            if name in names and name not in stepped
        ]
        given = state = [target, *(names[name] for name in carried)]

        def one_round(state, pick):
            inner = names | dict(zip(carried, state[1:], strict=True))
            inner |= {name: names[name].moved(pick) for name in stepped}
            results = self.inside(node.body, state[0], inner)
            condition = node.until and cast(self.operand(node.until, results[None], inner), BOOL)
            require(not condition or condition.rank == 0)
            return (
                [results[None], *(inner[name] for name in carried)],
                results,
                condition and condition.data,
            )

        def kept(start, end):
            dtype = common_type(start, end) if end.weak else end.dtype
            require((start.shape, start.dtype) == (end.shape, dtype))
            return replace(cast(end, dtype), weak=start.weak)

        with rehearsal():
            for _ in range(4):
                ends, like, _ = one_round(state, blank)
                state = list(map(widened, given, state, ends))
            like[None], *_ = map(kept, state, ends)
        require(rounds >= 0)
        history = []
        for k in range(rounds):
            ends, results, is_done = one_round(state, lambda a, k=k: a[k])
            state = list(map(kept, state, ends))
            history.append(results | {None: state[0]})
            if is_done:
                break
        names.update(zip(carried, state[1:], strict=True))
        targets = self.collect(history, like)
        return targets if node.word == "SCAN" else state[0]
