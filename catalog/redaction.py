"""Decides which text may be stored where readers and backups hold it.

A secret can have any form, so this keeps only text that looks like a setting, under a name that
does not sound like a credential's.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

# Stands for a value that was left out. It is unknown, so it differs from no other value.
HIDDEN = "<hidden>"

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
# Under the bare name `key`, shorter text is a dict's key, such as "image".
_SHORTEST_KEY = 16

# Names, as in "gelu_new", "[CLS]", "q_proj,v_proj" or "org/model-7b". No `=`, `:`, `@` or space.
_NAMES = re.compile(r"[\w.,+*/|<>\[\]-]{1,100}")
# A pattern of einsum or einops, as in "b c h w -> b (h w) c".
_PATTERN = re.compile(r"[\w.,()* ]{0,100}->[\w.,()* ]{0,100}")
# These are keys even where chance makes them read like words.
_KEY = re.compile(
    r"[0-9a-f-]{16}|\b(sk|pk|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_][\w-]*[a-z0-9]{16}"
    r"|\b(AKIA|ASIA)[a-z0-9]{16}|\bAIza[\w-]{30}|\beyJ[\w-]+\.",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W_]+")
_PIECE = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_UNPRONOUNCEABLE = re.compile(
    r"[b-df-hj-np-tv-xz]{5}|q[^uw]|j[^aeiou]|[xz][^aeiouytpc]", re.IGNORECASE
)
_MAX_DIGITS = 12
# A word up to this long can be any abbreviation, such as "e4m3fn" or "bhwc".
_SHORT_WORD = 8
_LONG_WORD = 18

# The login before a URL's host. On the web a name alone can be a token, while in
# `abfss://container@account` it is none. A password may hold a bare `/`, and a port is no password.
_LOGIN = re.compile(
    r"(?:(?<=http://)|(?<=https://)|(?<=ftp://))[^\s/?#]*@"
    r"|(?<=://)[^\s/:@\[]*:(?:[^\s/?#]*@|(?!\d*[/?#])[^\s@]{1,200}@)"
    r"|^[^\s/:@]+:[^\s/@]+@(?=[^\s/:]+[:/])",
    re.IGNORECASE,
)
_QUERY_PARAMETER = re.compile(r"(?<=[?&;#])([^?&;#=]+=)?([^?&;#]+)")
_PAIR = re.compile(r"(?<![^\s;&])(\w+)=[^\s;&]+")
# The parts of a signature in S3, Google Cloud, Azure and CloudFront.
_SIGNING = re.compile(r"x-(amz|goog)-.*|s(ig|e|t|kt|ke)|.*signature|expires|policy", re.IGNORECASE)
_MARKED = re.compile(r"<hidden(:[0-9a-f]{12})?>")
# Shorter text would be found all over a log.
_SHORTEST_MASKED = 4


@lru_cache(maxsize=4096)
def looks_like_setting(text: str) -> bool:
    """Say whether text is a name, a pattern or punctuation, and made of words that people write.

    "bfloat16", "Qwen2ForCausalLM" and "bhid,bhjd->bhij" are. Prose, a URL, "user=ana" and
    "9f86d081884c" are not.
    """
    words = _WORD.findall(text)
    if not words:
        return len(text) <= _SHORT_WORD
    if not (_NAMES.fullmatch(text) or _PATTERN.fullmatch(text)) or _KEY.search(text):
        return False
    # Dashes can cut a key into words that are each short enough to pass.
    capitals = [piece for piece in _PIECE.findall(text) if piece[0].isupper() and len(piece) < 3]
    few_digits = sum(map(str.isdigit, text)) <= _MAX_DIGITS
    return len(capitals) <= 3 and few_digits and all(map(_is_word, words))


def is_secret_name(name: str, value: Any) -> bool:
    """Say whether `value`, held under `name`, may be a credential. A number or a flag is none."""
    if not _sounds_secret(name):
        return False
    if isinstance(value, dict):
        value = list(value.values())
    texts = value if isinstance(value, list | tuple) else [value]
    shortest = _SHORTEST_KEY if name == "key" else 1
    return any(isinstance(text, str) and len(text) >= shortest for text in texts)


def _is_word(word: str) -> bool:
    """Say whether letters and digits are mostly syllables, which random ones seldom are.

    "Wav2Vec2ForCTC" has the pieces Wav, 2, Vec, 2, For and CTC, and 9 of its 14 characters can be
    pronounced.
    """
    if len(word) <= _SHORT_WORD:
        return True
    if len(word) > _LONG_WORD and (word.islower() or word.isupper()):
        return False
    pieces = _PIECE.findall(word.lower() if word.isupper() and word.isalpha() else word)
    spoken = [piece for piece in pieces if _can_be_pronounced(piece)]
    others = len(pieces) - len(spoken)
    share = sum(map(len, spoken)) / len(word)
    return others <= 4 and share >= (0.55 if len(word) > 14 else 0.35)


def _can_be_pronounced(piece: str) -> bool:
    if not piece.isascii():
        return True
    has_vowel = piece[1:].islower() and not set("aeiouy").isdisjoint(piece.lower())
    return 3 <= len(piece) <= _LONG_WORD and has_vowel and not _UNPRONOUNCEABLE.search(piece)


@lru_cache(maxsize=4096)
def _sounds_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _VOCABULARY_TOKEN.search(words)


def split_arguments(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arguments as anyone may read them, and the values that were hidden there.

    `{"act": "gelu", "api_key": "abc"}` gives `{"act": "gelu", "api_key": "<hidden>"}` and
    `{"api_key": "abc"}`.
    """
    hidden = {name: value for name, value in arguments.items() if any(_secrets(name, value))}
    return {**arguments, **dict.fromkeys(hidden, HIDDEN)}, hidden


def secrets_in(arguments: Mapping[str, Any]) -> list[str]:
    """Return the forms in which hidden arguments could be printed, the longest first."""
    texts = {text for name, value in arguments.items() for text in _secrets(name, value)}
    forms = {form for text in texts for form in (text, repr(text)[1:-1])}
    return sorted((form for form in forms if len(form) >= _SHORTEST_MASKED), key=len, reverse=True)


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """Hide these secrets in a message or a log, and drop the login of any URL in it."""
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return _LOGIN.sub("", text)


def public_uri(uri: str) -> str:
    """Return a URI without its login, and with only harmless values in its query.

    `https://ana:pw@host/w.pt?rev=7&sig=abc` gives `https://host/w.pt?rev=7&sig=<hidden>`. A value
    that may name the file, such as a commit, leaves a digest, so that two files stay different.
    """
    if uri.startswith("models:/"):  # MLflow's names can hold `?` and `#`.
        return uri
    place, *query = re.split(r"(?=[?#])", mask(uri), maxsplit=1)
    place = _PAIR.sub(lambda m: f"{m[1]}={HIDDEN}" if _sounds_secret(m[1]) else m[0], place)
    return place + _QUERY_PARAMETER.sub(_public_parameter, "".join(query))


def _public_parameter(match: re.Match[str]) -> str:
    prefix, value = match[1] or "", match[2]
    name = prefix.removesuffix("=")
    # `key` is as often an object's key as an API's.
    if _SIGNING.fullmatch(name) or (_sounds_secret(name) and name != "key"):
        return f"{prefix}{HIDDEN}"
    is_plain = value.isdigit() or looks_like_setting(unquote(value))
    if _MARKED.fullmatch(value) or (is_plain and name != "key"):
        return match[0]
    return f"{prefix}<hidden:{hashlib.sha256(value.encode()).hexdigest()[:12]}>"


def _secrets(name: str, value: Any) -> Iterator[str]:
    """Yield each text within a value that is not known to be harmless."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets("", key)
            yield from _secrets(name if _sounds_secret(name) else key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(name, item)
    elif isinstance(value, str):
        # Hiding an argument costs little, so here any name that ends in "key" counts.
        is_named_so = is_secret_name(name, value) or name.lower().endswith(("key", "pass"))
        if value and (is_named_so or not looks_like_setting(value)):
            yield value
    # `--arg password=123456` arrives as a number.
    elif type(value) is int and value >= 1000 and _sounds_secret(name) and name[-6:] != "tokens":
        yield str(value)
