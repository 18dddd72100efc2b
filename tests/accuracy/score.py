"""The figures."""

from dataclasses import dataclass, field

from tests.accuracy import records


@dataclass
class Score:
    fabrics: int = 0
    exact: list = field(default_factory=list)
    undecided: list = field(default_factory=list)  # wrong nowhere, but `depends` somewhere
    wrong_connects: list = field(default_factory=list)
    wrong_fails: list = field(default_factory=list)


def tally(recorded, predict):
    """`predict` gives the letters that were predicted for a record."""
    result = Score(len(recorded))
    for seed, record in recorded.items():
        predicted = predict(record)
        wrong = {guess for guess, real in zip(predicted, record["operations"], strict=True) if guess != real}
        if "c" in wrong or "t" in wrong:
            result.wrong_connects.append(seed)
        else:
            (result.wrong_fails if "f" in wrong else result.undecided if wrong else result.exact).append(seed)
    return result


def score(recorded, traced):
    return tally(recorded, lambda record: records.letters(records.case(record["seed"], traced).prediction.operations))


def beaten(record):
    """Some other block carried an operation that the generated one did not."""
    by_own_settings = any(a == "c" != b for a, b in zip(record["operations"], record["with_block"], strict=True))
    return by_own_settings or (record["with_block"][0] != "c" and record["rivals"]["connected"] > 0)
