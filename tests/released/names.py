"""Every name that a user's program may depend on, as a line of text."""

import inspect
import json
from pathlib import Path

import msgspec
from typer.main import get_command

from inspector import api
from inspector.checks import playbooks
from inspector.checks.finding import EXIT_STATUS
from inspector.cli import app, env
from inspector.facts.run import Run
from inspector.report import schema

FILE = Path(__file__).with_name("names.txt")


def paths(part, root, path):
    """The fields of a JSON Schema, each with its types or values."""
    if not isinstance(part, dict):
        return
    if "$ref" in part:
        yield from paths(root["$defs"][part["$ref"].rpartition("/")[2]], root, path)
    for other in (*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())):
        yield from paths(other, root, path)
    for name, field in part.get("properties", {}).items():
        yield from paths(field, root, f"{path}.{name}")
    for item in (part.get("items"), part.get("additionalProperties"), *part.get("prefixItems", ())):
        yield from paths(item, root, f"{path}[]")
    kinds = part.get("type", [])
    yield from (f"{path} = {value}" for value in part.get("enum", ()))
    yield from (f"{path}: {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds) if kind != "null")


def fields(root, path=""):
    return set(paths(root, root, path))


def present():
    found = {f"code {code}" for code in playbooks.codes()}
    found |= {f"status {verdict} {status}" for verdict, status in EXIT_STATUS.items()}
    found |= {f"env --format {name}" for name in env.FORMATS.split()}
    for name, command in get_command(app).commands.items():
        found |= {f"inspect {name} {flag}" for one in command.params for flag in one.opts if flag.startswith("-")}
        found.add(f"inspect {name}")
    common = fields(schema.of_reports("cluster"))
    found |= {f"report {line}" for line in common}
    found |= {f"report of {name} {line}" for name in schema.KINDS for line in fields(schema.of_reports(name)) - common}
    found |= {
        f"hosts.yaml {line}" for line in fields(json.loads(schema.text("hosts"))) if not line.startswith(".hosts[].")
    }
    found |= {f"saved run {line}" for line in fields(msgspec.json.schema(Run))}
    for name in api.__all__:
        found.add(f"api.{name}")
        for one in inspect.signature(own).parameters.values() if inspect.isfunction(own := getattr(api, name)) else ():
            found.add(f"api.{name}({one.name}{'' if one.default is one.empty else f'={one.default!r}'})")
    return found


def released():
    return set(FILE.read_text().splitlines()) if FILE.exists() else set()
