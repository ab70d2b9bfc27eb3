"""Which environment values to hide from someone who looks over a shoulder or sees a screenshot."""

from __future__ import annotations

import re

MASK = "••••••••"
_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASS|_PWD|KEY|CRED|AUTH(?!ORITY|_SOCK)|COOKIE|PRIVATE|JWT|WEBHOOK|_PAT$|DSN",
    re.I,
)
_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@"  # a password in a URL
    r"|(?:^|[\s=])(?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|eyJ)[\w-]{8}"
    r"|(?i:token|password|secret|api_?key)=|PRIVATE KEY"
    r"|^(?=.*\d)[A-Za-z0-9+_=]{32,}$"
)


def masked(name: str, value: str) -> str:
    return MASK if value and (_NAME.search(name) or _VALUE.search(value[:4096])) else value
