"""One tiny request to the job's OpenAI-compatible server. Its /health answers while a rank is dead; this does not."""

import json
import os
import time
from typing import Any, Literal
from urllib import request
from urllib.error import HTTPError
from urllib.parse import urlsplit

from inspector.agent.secrecy import hide
from inspector.errors import InputError
from inspector.facts.run import Completion
from inspector.wording import one_line

KEY_VARIABLE = "INSPECT_API_KEY"  # a name of its own, so that a key for another service is never sent
LONGEST_ANSWER = 1 << 20
LONGEST_URL = 2000
# The first token comes from the prompt's pass alone. The second takes a step of decoding, which has other kernels.
TOKENS = 2
NOT_FOUND = (404, 405)
REFUSED = (401, 403)


class NoRedirects(request.HTTPRedirectHandler):
    """The request and its key go to the address that the user gave, and to no other."""

    def redirect_request(self, *arguments: object) -> None:
        return None


def base_url(text: str) -> str:
    """Return the URL that ends in /v1, from any of the forms in which people know their server's address."""
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or len(text) > LONGEST_URL or not text.isascii() or not text.isprintable() or " " in text:
        raise InputError("--endpoint must be the server's address, such as http://spark-a:8000")
    if "@" in parts.netloc or parts.query:
        raise InputError(f"--endpoint takes no password or query; put the server's key in {KEY_VARIABLE}")
    path = parts.path.partition("/v1")[0].removesuffix("/health").rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{path}/v1"


def ask(url: str, body: dict[str, Any] | None, timeout: float) -> Any:
    """Return the server's JSON."""
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        headers["Authorization"] = f"Bearer {key}"
    data = json.dumps(body).encode() if body else None
    opener = request.build_opener(request.ProxyHandler({}), NoRedirects)
    deadline, answer = time.monotonic() + timeout, b""
    with opener.open(request.Request(url, data, headers), timeout=timeout) as response:
        while len(answer) < LONGEST_ANSWER and (chunk := response.read1(1 << 16)):
            answer += chunk
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
    return json.loads(answer)


def generated_tokens(url: str, model: str, timeout: float) -> int:
    """Return how many tokens the server made for a short prompt."""
    common = {"model": model, "max_tokens": TOKENS, "temperature": 0}
    try:
        answer = ask(f"{url}/completions", common | {"prompt": "One, two, three,"}, timeout)
    except HTTPError as error:
        if error.code not in NOT_FOUND:
            raise
        answer = ask(f"{url}/chat/completions", common | {"messages": [{"role": "user", "content": "Hi"}]}, timeout)
    choice = answer["choices"][0]
    if choice.get("finish_reason") not in ("stop", "length"):
        return 0
    return min(int((answer.get("usage") or {}).get("completion_tokens", 1)), 1 << 20)


def describe(error: Exception) -> str:
    if isinstance(error, LookupError | TypeError | AttributeError | ValueError | ArithmeticError | RecursionError):
        return "the answer is not that of an OpenAI-compatible server"
    text = f"HTTP {error.code} {error.reason}" if isinstance(error, HTTPError) else str(getattr(error, "reason", error))
    return one_line(hide(text))[:200]


def complete(url: str, timeout: float) -> Completion:
    """Return what became of one request to the server at `url`, as `base_url` gives it."""
    model, start = None, time.monotonic()
    try:
        model = str(ask(f"{url}/models", None, timeout)["data"][0]["id"])
        start = time.monotonic()
        tokens = generated_tokens(url, model, timeout)
    except Exception as error:  # a server may answer anything
        # Until the server has named its model, nothing shows that it is the job's.
        is_clients_fault = isinstance(error, HTTPError) and 300 <= error.code < 500
        outcome: Literal["failed", "not-sent"] = "failed" if model is not None and not is_clients_fault else "not-sent"
        detail = describe(error)
        if isinstance(error, HTTPError) and error.code in REFUSED:
            detail += f"; put the server's key in {KEY_VARIABLE}"
        return Completion(url, outcome, round(time.monotonic() - start, 2), detail=detail)
    seconds = round(time.monotonic() - start, 2)
    if tokens < 1:
        return Completion(url, "failed", seconds, detail="the server ended the request without a token")
    return Completion(url, "finished", seconds, tokens)
