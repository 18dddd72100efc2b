import pytest


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """Neither this machine's models nor its GPUs count."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
