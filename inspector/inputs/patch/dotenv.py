"""Settings in a .env file."""

import re

from inspector.inputs import spark_env
from inspector.inputs.patch.edits import Edits, with_last_line_ended
from inspector.inputs.quoting import dotenv

SPARK_KEY = re.compile(r"^(CLUSTER_NODES|ETH_IF|IB_IF|CONTAINER_NCCL_\w+)=", re.MULTILINE)


def assignment(name: str) -> re.Pattern[str]:
    """Return a pattern for the variable's lines, with what is before the value and what is after it."""
    return re.compile(
        rf"""^([ \t]*(?:export +|(?:declare|typeset) -x )?{name} *= *)(?:"[^"]*"|'[^']*'|[^\n]*?)([ \t]+#.*)?$\n?""",
        re.MULTILINE,
    )


def has(text: str, name: str) -> bool:
    return assignment(name).search(text) is not None


def changed(text: str, edits: Edits) -> str:
    """Return the text with new values for the variables that it has."""
    for name, value in edits.items():
        written = None if value is None else dotenv(value)

        def line(found: re.Match[str], written: str | None = written) -> str:
            return "" if written is None else f"{found[1]}{written}{found[2] or ''}\n"

        text = assignment(re.escape(name)).sub(line, text)
    return text


def patched(text: str, edits: Edits) -> str:
    """Return the text with the variables changed, removed, or added at its end."""
    text = changed(text, edits)
    keyword = "export " if re.search(r"^export \w+=", text, re.MULTILINE) else ""
    new = [
        f"{keyword}{name}={dotenv(value)}\n"
        for name, value in edits.items()
        if value is not None and not has(text, name)
    ]
    return with_last_line_ended(text) + "".join(new) if new else text


def is_spark_vllm_dockers(text: str) -> bool:
    return SPARK_KEY.search(text) is not None


def as_spark_vllm_docker_takes(edits: Edits) -> dict[str, str | None]:
    """Return the edits under the names of that launcher's .env. Its ETH_IF is one interface's plain name."""
    renamed: dict[str, str | None] = {}
    for name, value in edits.items():
        source = spark_env.SOURCES.get(name)
        if source == "ETH_IF" and value:
            renamed |= {source: value.removeprefix("="), spark_env.PREFIX + name: None}
        elif source:
            renamed |= {source: value, spark_env.PREFIX + name: None}
        else:
            renamed[spark_env.PREFIX + name] = value
    return renamed
