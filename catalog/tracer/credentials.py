"""Recognises credentials, which a module may hold and a document must not."""

import re
from functools import lru_cache
from typing import Any

# Matched against a name in snake case. `pad_token` and `image_key` are ordinary settings.
_SECRET_NAME = re.compile(
    r"(^|_)(secrets?|passwords?|passwd|pwd|passphrase|credentials?|creds|auth|authorization|bearer"
    r"|cookies?|dsn|apikey|pat|connection_string|webhook(_url)?"
    r"|(api|access|account|private|license|licence|signing|encryption|subscription|service|openai"
    r"|anthropic|wandb|aws)_?keys?)(_|$)"
    r"|(^|_)tokens?$|^key$"
)
_VOCABULARY_TOKEN = re.compile(
    r"(^|_)(bos|eos|pad|padding|unk|unknown|sep|cls|mask|start|end|stop|blank|special|class|image"
    r"|img|video|audio|boi|eoi|placeholder|delimiter|prefix|pool|first|last)_tokens?$"
)
_SECRET_TEXT = re.compile(
    r"://[^/\s]*:[^/\s]+@"  # A URL with a password.
    r"|[?&;](\w*(key|token|secret|password|signature)|pwd|sig)=\S"
    r"|^(Bearer|Basic) \S{8}|-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|\b(sk|pk|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_][\w-]*[A-Za-z0-9]{16}"
    r"|\b(AKIA|ASIA)[A-Z0-9]{16}|\bAIza[\w-]{30}|\beyJ[\w-]+\.[\w-]+\.",
    re.IGNORECASE,
)
# Under the bare name `key`, shorter text is a dict's key, such as "image".
_SHORTEST_KEY = 16


def is_secret_name(name: str, value: Any) -> bool:
    """Say whether `value`, held under `name`, may be a credential. A number or a flag is none."""
    if not _sounds_secret(name):
        return False
    if isinstance(value, dict):
        value = list(value.values())
    texts = value if isinstance(value, list | tuple) else [value]
    shortest = _SHORTEST_KEY if name == "key" else 1
    return any(isinstance(text, str) and len(text) >= shortest for text in texts)


def is_secret_text(text: str) -> bool:
    return _SECRET_TEXT.search(text) is not None


@lru_cache(maxsize=4096)
def _sounds_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _VOCABULARY_TOKEN.search(words)
