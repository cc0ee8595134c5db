"""A plain interpreter of the language. A `MAP` is a Python loop, and nothing is fused or rewritten."""

import ast
import re
from dataclasses import dataclass, field, replace

import numpy as np
from values import BOOL, Value, cast, common_type, rehearsal, require

from words import WORDS, permute, repeat, top, weak

TOKEN = re.compile(r"\[[-\d.,\s\[\]]*\]|[^\s(),]+\(?|[),]")
SCOPES = ("MAP", "TIMES")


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
            case "TIMES":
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
            return self.block(node.body, target.moved(pick), names | slices)

        if top(target):
            steps, first = self.steps, body(lambda a: a[0])
            require((steps - self.steps + 1) * top(target) < steps)
            require(first.data.size * top(target) <= self.largest)
            rest = [body(lambda a, k=k: a[k]) for k in range(1, top(target))]
            return stacked([first, *rest], first)
        with rehearsal():
            return stacked([], body(lambda a: np.zeros(a.shape[1:], a.dtype)))

    def loop(self, node, target, names):
        rounds = self.operand(node.operands[0], target, names).integer()
        carried = [name for name in dict.fromkeys(rebound(node.body)) if name in names]
        state = [target, *(names[name] for name in carried)]

        def one_round(state):
            inner = names | dict(zip(carried, state[1:], strict=True))
            end = self.block(node.body, state[0], inner)
            condition = node.until and cast(self.operand(node.until, end, inner), BOOL)
            require(not condition or condition.rank == 0)
            return [end, *(inner[name] for name in carried)], condition and condition.data

        def kept(start, end):
            dtype = common_type(start, end) if end.weak else end.dtype
            require((start.shape, start.dtype) == (end.shape, dtype))
            return replace(cast(end, dtype), weak=start.weak)

        # A weak value takes the type that a round gives it.
        for _ in range(4):
            with rehearsal():
                ends, _ = one_round(state)
            state = [
                replace(cast(start, common_type(start, end)), weak=end.weak)
                if start.weak
                else start
                for start, end in zip(state, ends, strict=True)
            ]
        with rehearsal():
            list(map(kept, state, ends))
        require(rounds >= 0)
        for _ in range(rounds):
            ends, is_done = one_round(state)
            state = list(map(kept, state, ends))
            if is_done:
                break
        names.update(zip(carried, state[1:], strict=True))
        return state[0]
