import random
import shlex

import pytest

from gputui.base.secrets import MASK, mask, mask_arguments, mask_variable

# Made up, and put together here so that no scanner takes this file for a leak.
RANDOM = "a1B2c3D4" * 5
SHAPES = ["hf_", "sk-", "sk-proj-", "ghp_", "github_pat_", "glpat-", "xoxb-", "nvapi-", "AIza", "eyJhbGciOiJ9."]

# The secret goes in place of §.
COMMANDS = [
    "python train.py --hf-token § --lr 3e-4",
    "python train.py --api-key=§ --lr 3e-4",
    "python train.py --token § --key § --password § -secret § --wandb_key §",
    "python train.py --use-auth-token --openai.apiKey § --client-secret-2 § --db-pass §",
    "HF_TOKEN=§ KEY=§ PGPASSWORD=§ MYSQL_PWD=§ GITHUB_TOKEN_WORK=§ python train.py",
    "env AWS_SECRET_ACCESS_KEY=§ SLACK_WEBHOOK_URL=§ ./sim",
    "python train.py +logger.wandb.api_key=§ model.dim=64",
    "python train.py --opts OPENAI_API_KEY § MODEL.DIM 64",
    "aws configure set aws_secret_access_key §",
    "python -c api_key = '§'; db_password = '§'",
    "java -Ddb.password=§ -jar a.jar",
    "jupyter lab --IdentityProvider.token=§ --port 8888",
    "bash -c 'export HF_TOKEN=§; python train.py --token §'",
    "bash -c 'HF_TOKEN=§ python train.py'",
    "bash -c python train.py --token \\   § --lr 1",
    'bash -c "python a.py --password \'§\' && python b.py --api-key=\\"§\\" --lr 1"',
    'python a.py --config {"api_key": "§", "lr": 1, "db": {"password":"§"}}',
    'python a.py --config "{\\"api_key\\":\\"§\\",\\"lr\\":1}"',
    "python a.py --config {'token': '§'} --more {secret: §, lr: 1} {api_key:§,lr:1}",
    'python a.py --args ["--token", "§", "--lr"] --more {"api_keys": [§]}',
    'python -c login(token=\'§\'); os.environ["HF_TOKEN"] = "§"',
    "lm_eval --model_args pretrained=gpt2,token=§,dtype=float16",
    "python a.py --db postgresql://me:§@db:5432/x --cache redis://:§@cache",
    "pip install git+https://x-access-token:§@example.org/a.git",
    "python a.py --db postgresql://me:§",
    "python a.py --db Server=db;Uid=me;Pwd=§;Port=1",
    "wget https://example.org/a?access_token=§&page=2 https://example.org/b?x=1&X-Amz-Signature=§",
    "curl -H 'Authorization: Bearer §' -H 'X-Api-Key: §' https://example.org",
    "curl -H Authorization: Basic § -H Cookie: § https://example.org",
    "curl -s -u me:§ https://example.org",
    "curl https://hooks.slack.com/services/§",
    "sshpass -p § ssh box",
    "mysql -u me -p§ data",
    "docker login -u me -p § example.org",
    "bash -c wandb login § && python train.py",
]
HARMLESS = [
    "python train.py --tokenizer gpt2 --max-tokens 4096 --max_new_tokens=512 --tokens 10B",
    "python train.py --eos-token </s> --pad_token=[PAD] --stop-token END --eos_token_id 2",
    "python train.py --key-dim 64 --keys a,b --token-mixer attention --num-key-value-heads 8",
    "python train.py --text-key content --sort_key=length --max-token 1k --token 5",
    "python train.py --use_auth_token True --token --lr 1 --no-password data",
    "python train.py --token-file /run/token --api-key-env OPENAI --ssl-key certs/a.pem",
    "python train.py --passes 3 --two-pass fast --bypass cache --author me --monkey patch",
    "python train.py --level token data --opts DATA.TEXT_KEY content eos_token END",
    "python train.py --keypoints coco --path data --patience 3 --sigma high",
    f"python train.py --revision {RANDOM} --out hf_classification_model sk-learn-baseline",
    "TOKENIZERS_PARALLELISM=false MAX_TOKENS=4096 KEY_DIM=64 PWD=/home/me python train.py",
    "bash -c 'python train.py --token $HF_TOKEN --api-key ${KEY}'",
    "python a.py http://auth:8000/v1/@me tcp://[::1]:29500 ssh://git@example.org:22/a http://box:80",
    "apptainer run docker://ubuntu:22.04@sha256:ab docker://ubuntu:latest",
    'python a.py {"max_tokens": 5, "eos_token": "<|end|>", "auth": {"user": "me"}}',
    "ray::KeyServer.run -u 1000:1000 -p 8080",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_only_the_secret_is_masked(command):
    masked = command.replace("§", MASK)
    assert mask(command.replace("§", "hunter2")) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize("command", HARMLESS)
def test_near_misses_stay(command):
    assert mask(command) == command
    assert mask_arguments(command.split()) == command.split()


@pytest.mark.parametrize("token", [*(start + RANDOM for start in SHAPES), "AKIA" + "A1B2" * 4])
def test_a_well_known_token_needs_no_name(token):
    assert mask(f"python a.py {token} -t={token} 1") == "python a.py *** -t=*** 1"


@pytest.mark.parametrize(
    ("command", "masked"),
    [
        ("a --db https://me:p@ss/w:rd@db/x", "a --db https://me:***@db/x"),
        (f"git clone https://{RANDOM}@example.org/a", "git clone https://***@example.org/a"),
        (f"vllm --api-key one {RANDOM} --port 1", "vllm --api-key *** --port 1"),
        ("a --password 1234 --password -s3cr3t --password=a,b=c", "a --password *** --password *** --password=***"),
        ('a {"password": "a \\" b"} c', 'a {"password": "***"} c'),
        ("a --password b\\ c --password b.txt --token {b d", "a --password *** --password *** --token *** d"),
        ("a --password 'cut sho", "a --password '***"),
        (f"a --token {'x' * 5000} b", "a --token *** b"),
        ("a -----BEGIN RSA PRIVATE KEY----- b c -----END", "a -----BEGIN RSA PRIVATE KEY-----***-----END"),
    ],
    ids=lambda text: text[:30],
)
def test_awkward_secrets(command, masked):
    assert mask(command) == masked


@pytest.mark.parametrize(
    "arguments",
    [["--password", "§"], ["--password=§"], ["db.password=§"], ["bash", "-c", "a --password '§' b"]],
)
def test_a_secret_with_spaces_is_masked_whole(arguments):
    arguments = ["env", *(word.replace("§", "correct horse") for word in arguments), "last"]
    for text in (mask(" ".join(mask_arguments(arguments))), mask(shlex.join(arguments))):
        assert "correct" not in text and "horse" not in text and text.endswith(" last")


def test_a_shells_command_keeps_what_follows_a_secret():
    arguments = mask_arguments(["bash", "-lc", "HF_TOKEN=hunter2 python train.py"])
    assert mask(" ".join(arguments)) == "bash -lc HF_TOKEN=*** python train.py"


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("AWS_SECRET_ACCESS_KEY", "x", MASK),
        ("DB_PASS", "two words", MASK),
        ("WANDB", RANDOM, MASK),
        ("DB", "postgres://me:pw@db/x", "postgres://me:***@db/x"),
        ("ARGS", "--token abc --lr 1", "--token *** --lr 1"),
        *((name, "/a/b", "/a/b") for name in ("PATH", "PWD", "OLDPWD", "SSH_AUTH_SOCK", "XAUTHORITY", "HF_TOKEN_PATH")),
        ("TOKENIZERS_PARALLELISM", "false", "false"),
        ("HF_TOKEN", "", ""),
    ],
)
def test_the_environment_follows_the_same_rule(name, value, shown):
    assert mask_variable(name, value) == shown


def test_a_secret_is_masked_among_any_neighbours():
    choose = random.Random(1)
    for _ in range(300):
        parts = [*choose.sample(HARMLESS, 2), *choose.sample([each for each in COMMANDS if each[-4:] != "me:§"], 2)]
        choose.shuffle(parts)
        command = " ".join(parts)
        assert mask(command.replace("§", "hunter2")) == command.replace("§", MASK)
