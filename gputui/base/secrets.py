"""The one rule for what is a secret, in a command line or an environment. docs/privacy.md describes it.

A value is a secret by its name or by its shape. Masking twice changes nothing, and takes time in
proportion to the text: no pattern looks far ahead unless it then consumes what it saw.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

MASK = "***"  # in ASCII, which recordings are decoded fastest in

# Names, as lower-case words joined by underscores.
_SURE_NAME = re.compile(
    r"pass(word|wd|phrase|code)|sshpass|secret(?!ar)|credential|webhook|authorization"
    r"|(api|access|auth|hf|hub|private|bearer|refresh|license)_?(keys?|token)(_|$)"
    r"|(^|_)(jwt|dsn|creds?|cookies?|bearer)(_|$)|_pwd$"
)
_DOUBTFUL_NAME = re.compile(r"(token|(?<![a-z])(key|pass|pw|pwd|auth|pat|sig|signature))(_|$)")
# Language models have tokens, data sets have keys, and algorithms have passes.
_HARMLESS_NAME = re.compile(
    r"(^|_)((eos|bos|eot|eod|pad|padding|unk|sep|cls|mask|stop|start|end|special|image|video|audio"
    r"|class|placeholder|initializer|first|last|next|new|max|min|num|per)_token"
    r"|(sort|text|label|input|output|target|prompt|response|answer|image|data|json|metric|monitor"
    r"|index|cache|primary|public|num|per|by)_key"
    r"|(forward|backward|single|two|first|second|multi|per)_pass)(_|$)"
    r"|_(file|path|dir|sock|stdin|env|var|name|type|method|mode|length)$|^no_"
)
_WORD_BREAK = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])")

# Values.
_NO_VALUE = re.compile(r"(?i:true|false|none|null|)|\$[A-Z_]+|\$[{(].*|\{(\W.*|\w+:.*)?")
_HARMLESS_VALUE = re.compile(r"[\d.]{1,6}|<.*>|\[[A-Z]+\]")  # under a doubtful name
_FILE = re.compile(r"[\w./~-]*\.(json|pem|key|crt|txt|ya?ml|py)")
_RANDOM = re.compile(r"(?=\D*\d)[A-Za-z0-9+_=]{32,}")
_ENOUGH_TO_JUDGE = 200

_QUOTE = r"""(?:'"'"'|\\{0,3}["'])"""  # as it is, or escaped for JSON or by shlex
# Settings are also given in pairs, as in `aws configure set aws_secret_access_key X`.
_FLAG_OR_SETTING = r"-[\w.-]+|[\w.]+(?i:[_.](?:key|token|password|secret)|authtoken)"
_NAMED = re.compile(
    rf"(?<![\w.-])(?:({_FLAG_OR_SETTING})(?:{_QUOTE}, ?| +(?!=)(?:\\ +)?)"  # --flag value, or "--flag", "value"
    rf"|([\w.-]+)(?:{_QUOTE}\]?)?(?: = |=|: ?(?![:/])))"
    r"(?i:(?:bearer|basic|token) (?=[^-]))?"
)
_FLAG = re.compile(r"--[A-Za-z]|-[A-Za-z_-]*(=|\s|$)")
_OPENING = re.compile(rf"b?({_QUOTE})|\[")
_WORDS = re.compile(
    r"(?:\\ |\S)*(?: (?=\D{0,20}\d)\w[\w-]{15,}(?!\S))*"
)  # a flag can take several keys
_LIST_ITEM = re.compile(rf"(?:(?![,;&]{_QUOTE}?[\w.-]{{1,40}}{_QUOTE}?[=:])\S)*")
_CLOSERS = "\\'\";,)]}"

# Each pattern's one group is the secret. It is compiled only for text that holds one of its words.
_SHAPES = (
    (("://",), r"""://[^\s/:\[]{0,100}:(?!\d+[/,?"'])(\S{1,200})@(?!sha256:)"""),
    (("://",), r"://([\w-]{20,200})@"),
    # Older summaries cut a command short, maybe in the middle of such a password.
    (
        ("://",),
        r"(?:http|ftp|sql|gres|db|redis|amqp)s?://[\w.-]{0,100}:(?![\d$]|\*)([^\s/@]{1,200})$",
    ),
    (("hooks",), r"(?:hooks\.slack\.com/\w{1,20}|/api/webhooks)/([\w/-]+)"),
    (("/bot",), r"api\.telegram\.org/bot([\w:-]+)"),
    (("Bearer ", "bearer "), r"\b[Bb]earer ([\w.~+/=-]{8,})"),
    (("ookie: ",), r"""\b[Cc]ookie: ([^\s;'"]+(?:; [^\s;'"]+)*)"""),
    (("PRIVATE KEY",), r"(?s)BEGIN [A-Z ]{0,20}PRIVATE KEY-----(.+?)(?:-----END|\Z)"),
    (
        ("curl ",),
        r"""\bcurl (?:.{0,200}? )?(?:-u ?|--user[ =])(?!\d+:\d)[^\s:]{1,100}:([^\s'"]+)""",
    ),
    (("sshpass ", " login "), r"""(?:sshpass| login(?: \S{1,100}){0,6}?) -p ?([^\s'"]+)"""),
    (("mysql",), r"""\bmysql\w{0,10}(?: \S{1,100}){0,8}? -p([^\s'"]+)"""),
    (("wandb login ",), r"wandb login (?:--\S{1,100} ){0,4}(\w[\w-]+)"),
    (("hf_", "sk-", "gsk_"), r"(?<![\w-])((?:hf_|sk-|gsk_)[A-Za-z0-9]{16,}\b|sk-[\w-]{32,})"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"\b(gh[pousr]_[A-Za-z0-9]{16,})"),
    (("_pat_", "glpat-", "wandb_v1_"), r"\b((?:github_pat_|glpat-|wandb_v1_)[\w-]{16,})"),
    (("xox", "nvapi-", "pypi-", "AIza"), r"\b((?:xox[abprs]-|nvapi-|pypi-Ag|AIza)[\w-]{16,})"),
    (("AKIA", "ASIA"), r"\b(A[KS]IA[A-Z0-9]{16})\b"),
    (("eyJ",), r"(?<![\w-])(eyJ[\w-]{8,}\.[\w.-]*)"),
)


def mask(text: str) -> str:
    """The text with each secret in it replaced."""
    for words, pattern in _SHAPES:
        for word in words:
            if word in text:
                text = re.sub(pattern, _without_secret, text)
    return _mask_named(text)


@lru_cache(maxsize=4096)
def mask_command(command: str | None) -> str | None:
    """For the commands of a recording, which come again in every sample."""
    return command and mask(command)


def mask_variable(name: str, value: str) -> str:
    return MASK if _is_secret(name, value) else mask(value)


def mask_arguments(arguments: Iterable[str]) -> list[str]:
    """Masks a secret with spaces in it whole, which cannot be done once the arguments are joined."""
    given = list(arguments)
    # The first may be a title, which is a whole command like a shell's.
    return list(map(_mask_argument, ["-c", *given], given))


@lru_cache(maxsize=256)  # a job's ranks share most of their arguments
def _mask_argument(before: str, argument: str) -> str:
    if _is_a_bare_flag(before) and not _FLAG.match(argument) and _is_secret(before, argument):
        return MASK
    name, _, value = argument.partition("=")
    is_a_command = before.startswith("-") and before.endswith("c") and len(before) <= 4
    if not is_a_command and re.fullmatch(r"[\w.+-]+", name) and _is_secret(name, value):
        return f"{name}={MASK}"
    return mask(argument)


def _is_a_bare_flag(argument: str) -> bool:
    return bool(re.fullmatch(r"-[\w.-]+", argument))


def _without_secret(found: re.Match[str]) -> str:
    start, end = found.span(1)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


@lru_cache(maxsize=1024)
def _words_of(name: str) -> str:
    """`--wandb.apiKey2` gives `wandb_api_key`."""
    return _WORD_BREAK.sub("_", name[-_ENOUGH_TO_JUDGE:]).strip("_").lower()


def _may_name_a_secret(name: str) -> bool:
    words = _words_of(name)
    return name.isupper() or bool(_SURE_NAME.search(words) or _DOUBTFUL_NAME.search(words))


def _is_secret(name: str, value: str) -> bool:
    words = _words_of(name)
    value = value[:_ENOUGH_TO_JUDGE]
    is_variable = name.isupper() and not name.startswith("-")
    if is_variable and _RANDOM.fullmatch(value):
        return True
    if name == "PWD" or _NO_VALUE.fullmatch(value) or _HARMLESS_NAME.search(words):
        return False
    if _FILE.fullmatch(value) and "pass" not in words:
        return False
    if _SURE_NAME.search(words):
        return True
    doubtful = _DOUBTFUL_NAME.search(words)
    if not doubtful or _HARMLESS_VALUE.fullmatch(value):
        return False
    # In `--key-dim` and `--token-mixer` the word only qualifies another.
    is_last_word = words.endswith(doubtful[1])
    return is_last_word or is_variable or bool(_RANDOM.fullmatch(value))


def _mask_named(text: str) -> str:
    pieces = []
    done = 0
    for named in _NAMED.finditer(text):
        flag, name = named[1], named[1] or named[2]
        if named.start() < done or not _may_name_a_secret(name):
            continue
        if flag and _FLAG.match(text, named.end(), named.end() + _ENOUGH_TO_JUDGE):
            continue  # it takes no value
        if named[0].endswith(":") and text.endswith(("//", "@"), 0, named.start()):
            continue  # a user or a host in a URL
        start, end = _value_after(named, named.end() + _ENOUGH_TO_JUDGE)
        if _is_secret(name, text[start:end]):
            pieces += [text[done:start], MASK]
            done = _value_after(named, len(text))[1]
    return "".join(pieces) + text[done:]


def _value_after(named: re.Match[str], limit: int) -> tuple[int, int]:
    """Where the value begins and ends, without its quotes."""
    text, start = named.string, named.end()
    before = text[named.start() - 1 : named.start()].strip()
    if opening := _OPENING.match(text, start):
        return opening.end(), _end_of_quoted(text, opening[1] or "]", opening.end(), limit)
    is_assignment = named[0].endswith("=")
    if before in ("'", '"') and is_assignment and not named[2].isupper():  # '--password=a b'
        return start, _end_of_quoted(text, before, start, limit)
    unquoted = (_LIST_ITEM if before else _WORDS).match(text, start, limit)
    assert unquoted
    return start, start + len(unquoted[0].rstrip(_CLOSERS))


def _end_of_quoted(text: str, quote: str, start: int, limit: int) -> int:
    closing = re.compile(rf"(?<!\\){re.escape(quote)}").search(text, start, limit)
    return closing.start() if closing else min(limit, len(text))
