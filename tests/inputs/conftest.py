import pytest

from inspector.errors import InputError
from inspector.inputs import load


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides, dotenv=None):
        if dotenv is not None:
            (tmp_path / ".env").write_text(dotenv, encoding="utf-8")
        (tmp_path / "hosts.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "hosts.yaml", overrides)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **keywords):
        with pytest.raises(InputError) as caught:
            read(*arguments, **keywords)
        return str(caught.value)

    return refusal
