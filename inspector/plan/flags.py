"""Picks the flags that an engine's module knows out of a command. Values of other flags are never kept or shown."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from inspector.errors import InputError
from inspector.inventory.document import read_document
from inspector.inventory.job import LARGEST
from inspector.inventory.node import TRUTH, Node
from inspector.inventory.words import MAX_WORDS
from inspector.plan import shape
from inspector.plan.engine import Engine
from inspector.plan.torchrun import Torchrun

MODEL = ("--model", "--model-path")
WORD = re.compile(r"[\w.+/-]{1,64}", re.ASCII)
SECRET = re.compile("(token|(key|secret|password|credential)s?)$", re.IGNORECASE)  # "tokens" are counted
SWITCH_LIKE = ("--enable-", "--disable-", "--enforce-", "--trust-", "--no-", "--headless")
LIKE_A_SIZE = re.compile(r"--?[tpd]p(-size|\d+)")
UNSEEN_WORDS = re.compile(r"\$\{?[@*]\}?|\$\(.*\)|\$\{.*\}|`.*`")
PASTED_FLAG = re.compile(r"^-[\w.-]+[\xa0\u202f]|[\xa0\u202f]--?[a-z][\w-]+")
COUNTS_RANKS = ("tp", "pp", "dp", "ep", "cp", "pcp", "dcp", "nnodes", "nproc", "gpu_step", "base_gpu")


@dataclass
class Flags:
    numbers: dict[str, int] = field(default_factory=dict)
    choices: dict[str, str] = field(default_factory=dict)
    overrides: dict[str, int] = field(default_factory=dict)
    model: str | None = None
    config: str | None = None
    cache: str | None = None
    doubts: list[str] = field(default_factory=list)


def pairs(words: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag, with dashes for underscores, and the word after it. A word of no flag has the name ""."""
    rest, last = [re.sub("^[\u2013\u2014]-?", "--", word) for word in reversed(words)], ""
    while rest:
        word = rest.pop()
        if not re.match(r"--?[A-Za-z]", word):
            if not SECRET.search(last):  # --api-key takes several
                yield "", word
            elif word.startswith(("$", "`")):
                yield "", "$@"  # may be flags or another key, so it is doubted without being shown
            continue
        name, equals, value = word.partition("=")
        last = name.replace("_", "-")
        takes = rest and not re.match(r"--?[A-Za-z]", rest[-1]) and not last.startswith(SWITCH_LIKE)
        yield last, value if equals else rest.pop() if takes else None


def number(flag: str, name: str, text: str | None, engine: type[Engine]) -> int:
    least, most = int(name not in engine.MAY_BE_ZERO), LARGEST if name in COUNTS_RANKS else 1 << 31
    if not text:
        raise InputError(f"{flag} has no value. If it came from a shell variable, that is not set.")
    if unset := re.search(r"\$\{?\w{1,40}\}?|\{\w{1,40}\}", text):
        raise InputError(f"{flag} is {unset[0]}, which has no value here. Write the number in its place.")
    if not re.fullmatch(r"\+?[0-9]{1,10}", text.strip()) or not least <= int(text) <= most:
        shown = f", not {text!r}" if len(text) <= 12 else ""
        raise InputError(f"{flag} must be a whole number from {least} to {most}{shown}.")
    return int(text)


def nested(flag: str, value: str | None) -> Iterator[tuple[str, str | None]]:
    """vLLM takes `--x '{"a": 1}'` for `--x.a 1`."""
    if flag not in ("--eplb-config", "--hf-overrides", "--json-model-override-args"):
        yield flag, value
        return
    try:
        data = json.loads(value or "")
    except (ValueError, RecursionError):
        return
    for key, item in shape.flattened(data).items() if isinstance(data, dict) else ():
        yield f"{flag}.{key.replace('_', '-')}", str(item)


def settings_in(prefix: str, entries: Mapping[str, Node]) -> Iterator[tuple[str, Node]]:
    for key, node in entries.items():
        if isinstance(node.value, dict):
            yield from settings_in(f"{prefix}{key[:60]}.", node.value)
        elif not node.absent:
            yield prefix + key.replace("_", "-"), node


def from_file(path: Path, engine: type[Engine]) -> list[str]:
    """The flags in the YAML file of vLLM's and SGLang's --config."""
    root, words = read_document(path), []
    numbers, switches = (" ".join(table.values()).split() for table in (engine.NUMBERS, engine.SWITCHES))
    for flag, node in settings_in("--", root.entries()):
        if flag in numbers or isinstance(node.value, str):
            off = flag in switches and not node.text().isdecimal() and TRUTH.get(node.text().lower()) is False
            words += [] if off else [f"{flag}={node.text()}"]
    if len(words) > MAX_WORDS:
        raise root.error(f"more than {MAX_WORDS} flags. Is it the right file?")
    return words


def abbreviated(flag: str, value: str | None, numbers: Mapping[str, str]) -> str | None:
    """argparse takes any start of a flag that no other flag shares."""
    starts = {name for one, name in numbers.items() if len(flag) > 4 and one.startswith(flag)}
    return starts.pop() if len(starts) == 1 and value and value.isdecimal() else None


def pick(flags: Flags, words: Sequence[str], engine: type[Engine], ignored: Collection[str] = ()) -> None:
    tables = engine.NUMBERS, engine.SWITCHES, engine.CHOICES
    numbers, switches, choices = ({one: name for name, all in table.items() for one in all.split()} for table in tables)
    serves = engine.LAUNCHER != "torchrun"
    for at, (flag, value) in enumerate(one for pair in pairs(words) for one in nested(*pair)):
        if PASTED_FLAG.search(f"{flag} {value}"):
            raise InputError("a flag is joined to a no-break space, as in text from a web page. Type a plain space.")
        name = numbers.get(flag) or (None if ignored else abbreviated(flag, value, numbers))
        if name in ignored:
            continue
        if name == "nproc" and value in ("gpu", "auto"):
            flags.numbers["every_gpu"] = 1
        elif name == "node_rank" and not (value or "").lstrip("-").isdecimal():
            continue  # each host has its own, so it is often a variable
        elif name:
            elastic = name == "nnodes" and value and not serves
            flags.numbers[name] = number(flag, name, value.rpartition(":")[2] if value and elastic else value, engine)
        elif flag in switches or flag.replace("--no-", "--", 1) in switches:
            flags.numbers[switches[flag.replace("--no-", "--", 1)]] = int(flag in switches)
        elif flag in choices and value and WORD.fullmatch(value):
            flags.choices[choices[flag]] = value
        elif (flag in MODEL and serves) or (not flag and serves and (not at or "/" in (value or ""))):
            flags.model = value if flag or not flags.model else flags.model
        elif flag == "--config":
            flags.config = value
        elif flag == "--device-ids" and value and re.fullmatch(r"[\w ,-]+", value):
            flags.numbers["listed_gpus"] = len(value.rstrip(",").split(","))
        elif flag == "--download-dir":
            flags.cache = value
        elif (key := flag.rpartition(".")[2].replace("-", "_")) in shape.KNOWN_KEYS and "override" in flag:
            flags.overrides |= {key: int(value)} if value and re.fullmatch(r"[0-9]{1,9}", value) else {}
        elif not flag and (unset := re.fullmatch(r"\$\{?(\w{1,40})(\[[@*]\])?\}?", value or "")):
            flags.doubts.append(f"${unset[1]} has no value here, and may hold flags that change the plan")
        elif not flag and UNSEEN_WORDS.fullmatch(value or ""):
            flags.doubts.append("the shell fills in some of the command's words, which may change the plan")
        elif serves and LIKE_A_SIZE.fullmatch(flag):
            flags.doubts.append(f"{flag[:12]} was passed over, and looks like a size in a spelling of another engine")
        elif near := get_close_matches(flag[:60], [one for one in numbers if "-parallel-" in one], 1, 0.93):
            flags.doubts.append(f"a flag was passed over that looks like a misspelling of {near[0]}")


def read(words: Sequence[str], engine: type[Engine], folder: Path) -> Flags:
    flags = Flags()
    if engine.LAUNCHER == "torchrun":  # whose own options end at the script
        script = next((at for at, word in enumerate(words) if word.endswith(".py")), len(words))
        pick(flags, words[:script], engine)
        pick(flags, words[script:], engine, Torchrun.NUMBERS)
        return flags
    pick(flags, words, engine)
    if flags.config:
        if os.path.isfile(path := folder / os.path.expanduser(flags.config)):
            model, flags = flags.model, Flags()
            pick(flags, from_file(path, engine), engine)
            pick(flags, words, engine)
            flags.model = model or flags.model
        else:
            flags.doubts.append("the file of --config is not on this machine, and may hold the parallel sizes")
    return flags
