"""Seeded damage to text, to plain data and to typed data."""

import re
from types import NoneType

from msgspec import inspect as types

NUMBERS = [0, 1, 2, 3, 4, 7, 8, 64, -1, -2, 255, 65536, 1 << 31, 1 << 62]
ODD = [
    *"[]{}:,-&*!<>|'\"\\\n\t @%#?=$`~/.;()\0\x1b\x85\xa0\u2028²٣é",
    *("", "null", "true", "${", "${A:-", "$(", "<<: ", "&a ", "*a", "- ", "---\n", "\\u", "\\ud800", "\\0", "~x", ".."),
    *("1e999", "nan", "0x", "9" * 30, "9" * 5000, "a" * 300, "::", "0.0.0.0/0", "fe80::1", *map(str, NUMBERS)),
]
TOKEN = re.compile(r"\d+|[^\W\d]+|.", re.DOTALL)


def text(dice, sample, others=()):
    """Pieces and lines are changed, dropped, repeated, or taken from the `others`."""
    for _ in range(dice.choice([1, 1, 2, 3, 6])):
        donor, by_line = dice.choice([sample, *others]) or " ", dice.random() < 0.3
        pieces, spare = (one.splitlines(True) if by_line else TOKEN.findall(one) for one in (sample or " ", donor))
        at, start, roll = dice.randrange(len(pieces)), dice.randrange(len(spare)), dice.random()
        if roll < 0.3 and (digits := [at for at, piece in enumerate(pieces) if piece.isdigit()]):
            pieces[dice.choice(digits)] = dice.choice([*map(str, NUMBERS), "", "9" * 30, "9" * 5000, "٣"])
        elif roll < 0.55 and not by_line:
            pieces[at : at + dice.randrange(2)] = [dice.choice(ODD)]
        else:
            pieces[at : at + dice.randrange(4)] = spare[start : start + dice.randrange(4)]
        sample = "".join(pieces)
    return sample


def octets(dice, sample):
    data = bytearray(sample)
    at, start = dice.randrange(len(data)), dice.randrange(len(data))
    data[at : at + dice.randrange(3)] = dice.choice([dice.randbytes(1), data[start : start + dice.randrange(9)]])
    return bytes(data)


def places(value):
    """Every (container, key) inside plain data."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def plain(dice, value):
    """Changes JSON-like data in place, mostly keeping each value's type."""
    for _ in range(dice.choice([1, 1, 2, 4])):
        if not (found := list(places(value))):
            break
        parent, key = dice.choice(found)
        old, roll = parent[key], dice.random()
        if roll < 0.2:
            del parent[key]
        elif roll < 0.3:
            parent[key] = dice.choice([None, [], {}, [[]], True, 1.5, "", *NUMBERS[:3]])
        elif isinstance(old, bool):
            parent[key] = not old
        elif isinstance(old, str):
            alike = [one[at] for one, at in found if isinstance(one[at], str) and (at == key or roll < 0.4)]
            parent[key] = text(dice, old) if roll > 0.7 else dice.choice(alike)
        else:
            parent[key] = dice.choice(NUMBERS) if isinstance(old, int) or old is None else type(old)()
    return value


class Typed:
    """Changes an encoded Struct so that it still has the right types. Fields that it lacks are made up."""

    def __init__(self, dice, value):
        self.dice, self.seen = dice, {}
        for parent, key in places(value):
            if isinstance(parent[key], str):
                self.seen.setdefault(key if isinstance(key, str) else "", []).append(parent[key])

    def string(self, name):
        known = self.seen.get(name) if self.dice.random() < 0.9 else None
        value = self.dice.choice(known or self.dice.choice(list(self.seen.values())))
        return text(self.dice, value) if self.dice.random() < 0.25 else value if self.dice.random() < 0.9 else ""

    def made(self, kind, name):
        dice = self.dice
        match kind:
            case types.Metadata():
                return self.made(kind.type, name)
            case types.UnionType():
                return self.made(dice.choice(kind.types), name)
            case types.StructType():
                fields = [one for one in kind.fields if one.required or dice.random() < 0.5]
                tag = {kind.tag_field: kind.tag} if kind.tag else {}
                return tag | {one.encode_name: self.made(one.type, one.name) for one in fields}
            case types.CollectionType():
                return [self.made(kind.item_type, name) for _ in range(dice.randrange(3))]
            case types.TupleType():
                return [self.made(one, name) for one in kind.item_types]
            case types.DictType():
                return {self.made(kind.key_type, "name"): self.made(kind.value_type, name) for _ in range(2)}
            case types.LiteralType():
                return dice.choice(kind.values)
            case types.StrType():
                return self.string(name)
            case types.IntType():
                return dice.choice(NUMBERS)
            case types.FloatType():
                return dice.choice([0.0, -1.0, 1e-12, 0.5, 1e9, 1e308])
        return dice.random() < 0.5 if isinstance(kind, types.BoolType) else None

    def changed(self, kind, value, name=""):
        dice = self.dice
        if (name and dice.random() < 0.12) or isinstance(value, NoneType | str | int | float) or not value:
            return self.made(kind, name)
        match kind:
            case types.Metadata():
                return self.changed(kind.type, value, name)
            case types.UnionType():
                tag = value.get("type") if isinstance(value, dict) else None
                shape = types.CollectionType | types.TupleType
                fitting = (
                    one
                    for one in kind.types
                    if isinstance(one, types.StructType | types.DictType if isinstance(value, dict) else shape)
                    and getattr(one, "tag", None) in (tag, None)
                )
                return self.changed(next(fitting), value, name)
            case types.StructType():
                weights = [len(repr(value.get(one.encode_name))) ** 0.5 for one in kind.fields]
                (field,) = dice.choices(kind.fields, weights)
                return value | {field.encode_name: self.changed(field.type, value.get(field.encode_name), field.name)}
            case types.DictType():
                key = dice.choice(list(value))
                others = {one: item for one, item in value.items() if one != key}
                return others if dice.random() < 0.2 else value | {key: self.changed(kind.value_type, value[key], key)}
            case types.CollectionType():
                at, roll = dice.randrange(len(value)), dice.random()
                one = value[at] if roll < 0.2 else self.changed(kind.item_type, value[at], name)
                return [*value[:at], *[one] * (0 if roll < 0.1 else 2 if roll < 0.2 else 1), *value[at + 1 :]]
        return self.made(kind, name)
