import pytest

from inspector.agent.secrecy import hide, secrets_in

TOKEN = "hf_" + "aB3" * 11


@pytest.mark.parametrize(
    "text",
    [
        "+ export HF_TOKEN=%s",
        "bash: eval: line 1: `export A=1 wandb_api_key=%s; (module load'",
        "--env=AWS_SECRET_ACCESS_KEY=%s is invalid",
        "huggingface-cli login --token %s",
        "docker login -u me -p %s",
        "could not fetch https://me:%s@proxy:3128/simple",
        "GET /v1?a=1&token=%s&b=2",
        "curl -H 'Authorization: Bearer %s'",
        '{"api_key": %s, "a": 1}',
        "a:1:1 [0] NCCL INFO NCCL_NET_PSK set by environment to %s",
        "type=cifs,password=%s,dst=/a",
        "token: %s",
        "X-Api-Key: %s refused",
        "403 for https://bucket/a?X-Amz-Signature=%s&b=2",
        "403 for https://blob/a?sv=1&sig=%s",
        "git clone https://%s@forge/a",
    ],
)
def test_a_secret_is_told_by_what_stands_before_it(text):
    assert hide(text % "hunter2hunter2", ()) == text % "REDACTED"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "Command '['vllm', '--api-key', 'a b', '--tp', '2']'",
            "Command '['vllm', '--api-key', REDACTED, '--tp', '2']'",
        ),
        ("{'api_key': ['first', 'second'], 'a': 1}", "{'api_key': REDACTED, 'a': 1}"),
        ("Namespace(api_key='cutoffhe", "Namespace(api_key=REDACTED"),
        ("Namespace(api_key=['cutoffhe", "Namespace(api_key=REDACTED"),
        ("mount --password '-a b' /x", "mount --password REDACTED /x"),
        ("DB_PASSWORD=1234 TOKEN=123456789", "DB_PASSWORD=REDACTED TOKEN=REDACTED"),
    ],
)
def test_a_secret_goes_with_its_quotes_and_brackets_and_may_be_digits(text, shown):
    assert hide(text, ()) == shown == hide(shown, ())


def test_a_secret_that_stands_alone_is_told_by_its_value_or_its_shape():
    known = secrets_in({"DB_PASSWORD": "correct horse", "HF_TOKEN_PATH": "/a/token"}, "export KEY='battery staple'")
    assert hide(f"correct horse, battery staple, {TOKEN}, /a/token", known) == "REDACTED, REDACTED, REDACTED, /a/token"


@pytest.mark.parametrize(
    "text",
    [
        "NCCL INFO NCCL_IB_PKEY set by environment to 1.",
        "NCCL INFO NET/IB: fifoRkey=0x1 fifoLkey=0x2",
        "--volume /data/hf_hub_cache_for_llama3_models:/root/keys",
        "ssh-keygen -R host: Host key verification failed.",
        "sudo: a password is required",
        "ValueError: max_num_batched_tokens=8192 is too small (num_key_value_heads=8, hf_token=None)",
        "--max-num-batched-tokens 8192 --tokenizer meta/llama",
        "['vllm', '--skip-token-check', '--tp', '2']",
        "Timeout waiting for key: default_pg/0/0",
        "DOCKER_HOST=ssh://me@host",
    ],
)
def test_evidence_is_left_as_it_is(text):
    assert hide(text, secrets_in({"PASSWORD": "host", "MAX_TOKENS": "1"})) == text
