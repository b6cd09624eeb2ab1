"""Tells credentials from ordinary text: by a variable's name, by shape, and by a field's name.

Every expression here starts at a fixed word or is anchored to the start of a token, and none
backtracks, so the work is linear in the text. They are compiled at first use, by `re`'s cache,
because each child process imports this module.
"""

import binascii
import enum
import functools
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

Stretch = tuple[int, int]
"""Where a part of a text starts and ends."""


class Hint(enum.Enum):
    """How strongly a name says that its value is secret."""

    PASSWORD = enum.auto()
    """Even a word is, since people choose words."""
    CREDENTIAL = enum.auto()
    """It is, unless it is a placeholder or a plain word."""
    MAYBE = enum.auto()
    """Only if it looks random: a `PROJECT_KEY` or a `token` is often just a name."""


_PASSWORD_ENDINGS = ("password", "passwd", "passphrase")
# Any other `pass` may be a boarding pass.
_SHORT_PASSWORD_NAME = r"(?:db|database|sql|postgres|redis|smtp|mail|ftp|admin|root)_pass\Z"
_KINDS_OF_KEY = (
    "api|secret|private|access|account|subscription|signing|encryption|master|licen[sc]e"
)
_KINDS_OF_TOKEN = "access|refresh|auth|session|api|id|bearer|bot|security"
_CREDENTIAL_NAME = rf"(?:secret|(?:{_KINDS_OF_KEY})key|(?:{_KINDS_OF_TOKEN})token)\Z"
_CREDENTIAL_WORDS = frozenset({"secret", "token", "credential", "credentials", "apikey"})
_MAYBE_WORDS = frozenset(
    {"key", "keys", "tokens", "secrets", "pat", "auth", "authorization", "cookie", "jwt", "salt"}
)
# A variable that ends in one of these says something about a credential, and does not hold it.
_ABOUT_A_CREDENTIAL = frozenset(
    {"file", "path", "dir", "sock", "url", "uri", "endpoint", "host"}
    | {"domain", "id", "ids", "name", "header", "type", "prefix", "field"}
    | {"user", "username", "email", "version", "region", "model", "arn", "ttl"}
    | {"expiry", "expires", "at", "limit", "length", "algorithm"}
    | {"rate", "policy", "hasher", "backend", "provider", "encoding", "mode", "method"}
)
# Tokens that mark a place in a list, or that name something the agent must talk about.
_NOT_FOR_ACCESS = r"page|next|prev|continuation|cursor|sync|idempotency|client|request|payment|card"
_PLACEHOLDER_MARKS = frozenset(
    {"your", "here", "change", "changeme", "changeit", "replace", "insert", "placeholder"}
    | {"dummy", "example", "todo", "not", "none", "null", "unused", "unset"}
    | {"redacted", "required"}
)
_FILLER_WORDS = _PLACEHOLDER_MARKS | frozenset(
    {"sk", "pk", "my", "a", "an", "the", "no", "api"}
    | {"key", "token", "secret", "password", "pass", "test", "fake", "local"}
    | {"dev", "empty", "abc", "foo", "bar", "string", "str", "true"}
    | {"false", "default", "admin", "root", "user", "lm", "studio", "anything"}
    | {"administrator"}
)
# What a field such as `has_password` or `RESET_PASSWORD` holds.
_STATES = frozenset(
    {"yes", "on", "off", "enabled", "disabled", "ok", "done", "sent", "set", "optional", "0", "1"}
)
_REFERENCE = r"<[^<>]*>|\$\{?[A-Z_][A-Z0-9_]*\}?|\$?\{.*\}|%\(?\w+[%)]s?|%s|\[.*\]"

_KEY_SHAPES = (
    r"(?:lsv2_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xapp-|whsec_|gsk_|xai-|pplx-|tvly-"
    r"|hf_|npm_|pypi-|[sr]k[-_])[\w-]{20,}+"
    r"|AIza[\w-]{20,}+"
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}(?![\w+/])"
    r"|SG\.[\w-]{16,}+\.[\w-]{16,}+"
    r"|ya29\.[\w-]{20,}+"
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*+"
)
_JOINED_KEY_STARTS = (
    *("lsv2_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "xapp-"),
    *("whsec_", "xai-", "pplx-", "tvly-", "hf_", "npm_", "pypi-", "sk-", "sk_", "rk-", "rk_"),
)
_OTHER_KEY_STARTS = ("AIza", "AKIA", "ASIA", "SG.", "ya29.", ".eyJ")
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:[^-\"']|-(?!----))*+"
    r"(?:-----END [A-Z ]{0,50}-----)?"
)
_URL_USER = r"://([^\s/:@\"'<>\\]*+)(?::((?:[^\s/@\"<>\\]*+@)++)|@)"
_WEBHOOK = r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,}+)"
# These are matched against lower-cased text.
_SCHEME = r"b(?:earer|asic)(?: |%20)([\w.~+/%-]{8,}+=*+)"
_FIELD_ENDINGS = (
    *("password", "passwd", "passphrase", "pwd", "secret", "token", "key"),
    *("authorization", "cookie", "signature", "sig", "_pass", "_pat", "credentials"),
)
_FLAG = r""" --([a-z][\w-]{0,40}+) ["']?([^\s"'\\-][^\s"'\\]*+)"""
_CURL_USER = r""" (?:-u|--user) ["']?[^\s:"']{1,100}+:([^\s"'\\]++)"""
# A label may go on, as `password1`, `API_KEY_2`, `api_keys` and `password_confirmation` do.
_MORE = r"(?:[_-]?\d{1,2}|[_-]?confirm(?:ation)?|(?<!token)s)?"
_LABEL_END = _MORE + r"""(?:["'\\]|[ \t]{0,9}[:=\\])"""
_KEY_OF_A_KIND = rf"(?:{_KINDS_OF_KEY})[^a-z]*\Z"
_ASSIGNED = _MORE + r"""(["']?)([ \t]{0,9}(?:=>|:\*\*|[:=])[ \t]{0,9})"""
_VALUE = r""""((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)|([^\s"'\\&;,<>(){}\[\]]*+)"""
_LONGEST_NAME = 60
# A number with the name of a credential, as in "password": 1234, at any depth of escaping.
NUMBER_FIELD = r"""(?i)((?:passw(?:or)?d|secret|api[-_]?key)(\\*+["'])\s?:\s?)\d++(?![.\w])"""


def secrets_in(variables: Mapping[str, str | None]) -> set[str]:
    """The credentials that these variables hold, whole or inside a URL or connection string."""
    found: set[str] = set()
    for name, value in variables.items():
        if not value or len(value := value.strip()) < 6:
            continue
        within = {value[start:end] for start, end in find_credentials(value)}
        within |= {unquote(part) for part in within}
        found |= {part for part in within if is_secret(part, Hint.PASSWORD)}
        if (hint := _hint_of_variable(name)) and not _is_location(value):
            if is_secret(value, hint):
                found.add(value)
                if hint is Hint.MAYBE and "," in value:
                    found |= {key for key in re.split(r",\s*", value) if is_secret(key, hint)}
        elif name.upper().endswith(("CONNECTION_STRING", "CONNECTIONSTRING", "_HEADERS")):
            found |= secrets_in(dict(re.findall(r"(?<![^;, ])([\w-]++)=([^;,]*+)", value)))
    return found


def is_secret(value: str, hint: Hint = Hint.CREDENTIAL) -> bool:
    """Whether to remove `value` wherever it appears, which a placeholder or a word must not be."""
    if len(value) < 6 or is_placeholder(value):
        return False
    if value.isdigit():
        return len(value) >= (16 if hint is Hint.MAYBE else 8)
    if hint is Hint.MAYBE:
        return len(value) >= 12 and not _is_wordy(value, with_numbers=True)
    changes_case = re.search(r"[a-z][A-Z]|[A-Z]{2}[a-z]", value) is not None
    return len(value) >= 12 or changes_case or not _is_wordy(value)


def is_placeholder(value: str) -> bool:
    """Text that stands where a credential would, such as `your-api-key`, `${TOKEN}` or `***`."""
    if len(value) > 100:
        return False
    if re.fullmatch(_REFERENCE, value):
        return True
    parts = [
        part
        for part in re.findall(r"[^\W\d_]+|\d+", value.lower())
        if part.strip("x") and part.strip("0") and part not in "01234567890"
    ]
    if all(part in _FILLER_WORDS for part in parts) and (len(value) < 12 or len(parts) < 2):
        return True
    return not _PLACEHOLDER_MARKS.isdisjoint(parts) and _is_wordy(value)


@functools.lru_cache(maxsize=4096)
def hint_of_field(name: str) -> Hint | None:
    """What the name of an argument, a header or a key of some data says of its value."""
    words = _words(name[-_LONGEST_NAME:].rpartition(".")[2])
    joined = re.sub(r"confirm(?:ation)?\Z|(?:(?<=password)|(?<=apikey))s\Z", "", "".join(words))
    if joined.endswith(_PASSWORD_ENDINGS) or re.search(_SHORT_PASSWORD_NAME, name.lower()):
        return Hint.PASSWORD
    if re.search(_CREDENTIAL_NAME, joined) or joined == "pwd":
        return Hint.CREDENTIAL
    if joined in ("authorization", "proxyauthorization", "cookie", "setcookie", "xamzsignature"):
        return Hint.MAYBE
    if name.lower().endswith(("_pat", "credentials")):
        return Hint.MAYBE
    if joined.endswith("token") and not re.search(_NOT_FOR_ACCESS, joined):
        return Hint.MAYBE
    return None


def is_secret_field(value: str, hint: Hint) -> bool:
    """Whether to blank a field's value. Only that field goes, so a short value can go too."""
    if hint is Hint.MAYBE:
        return len(value) >= 16 and is_secret(value, hint)
    if not value or _is_location(value) or re.fullmatch(_REFERENCE, value[:200]):
        return False
    if (word := value.lower()) in _FILLER_WORDS or word in _STATES or not value.strip("*xX.•"):
        return False
    if hint is Hint.PASSWORD:
        # A sentence describes the field, as in a tool's schema or a form's error.
        return not (value.count(" ") >= 2 and _is_wordy(value, with_numbers=True))
    return not is_placeholder(value) and not (
        _is_wordy(value) and (" " in value or len(value) < 12)
    )


def may_hold_credentials(text: str) -> bool:
    """A quick look at a text, or at its JSON. It never says no where there is a credential."""
    lowered = text.lower()
    if (
        _may_hold_a_key(text)
        or ("://" in text and ("@" in text or "hooks" in text))
        or "bearer" in lowered
        or "basic" in lowered
        or "PRIVATE KEY" in text
        or " --" in text
        or "curl " in text
    ):
        return True
    for word in _labels_in(lowered):
        for label in _compiled(word, _LABEL_END).finditer(lowered):
            # Most keys are ordinary arguments, and a closer look at their records would be slow.
            if word != "key" or label[0][-1] == "=":
                return True
            if _compiled(_KEY_OF_A_KIND).search(lowered, max(label.start() - 30, 0), label.start()):
                return True
    return False


def _may_hold_a_key(text: str) -> bool:
    """Two searches for what follows a key's prefix spare most texts a search for each prefix."""
    has_long_word = _compiled(r"_[\w-]{20}").search(text) or _compiled(r"-[\w-]{20}").search(text)
    starts = _JOINED_KEY_STARTS + _OTHER_KEY_STARTS if has_long_word else _OTHER_KEY_STARTS
    return any(map(text.__contains__, starts))


def find_credentials(text: str) -> Iterator[Stretch]:
    """Where the text holds something that is shaped or labelled like a credential."""
    if _may_hold_a_key(text):
        for key in re.finditer(rf"(?a)(?<![\w+-])(?:{_KEY_SHAPES})", text):
            after_prefix = re.sub(r"\A[a-z]+[-_]", "", key[0])
            if not (_is_wordy(after_prefix, with_numbers=True) or is_placeholder(key[0])):
                yield key.span()
    if "PRIVATE KEY" in text:
        yield from (key.span() for key in re.finditer(_PRIVATE_KEY, text))
    if "://" in text:
        yield from _in_urls(text)
    if " --" in text or "curl " in text:
        yield from _in_commands(text)
    # The dotted capital I is the one letter whose lower case is longer.
    lowered = text.replace("İ", "I").lower()
    if "bearer" in lowered or "basic" in lowered:
        for header in re.finditer(_SCHEME, lowered):
            token = text[header.start(1) : header.end(1)].rstrip(".")
            if _is_basic(token) if header[0].startswith("basic") else _is_bearer(token):
                yield header.start(1), header.start(1) + len(token)
    for word in _labels_in(lowered):
        yield from _in_fields(text, lowered, _compiled(word, _ASSIGNED))


def _labels_in(lowered: str) -> Iterator[str]:
    return filter(lowered.__contains__, _FIELD_ENDINGS)


@functools.cache
def _compiled(*parts: str) -> re.Pattern[str]:
    """Each word gets an expression, because `re` finds a fixed start far faster than a choice."""
    return re.compile("".join(parts))


def _in_urls(text: str) -> Iterator[Stretch]:
    for url in re.finditer(_URL_USER, text):
        password = (url[2] or "").removesuffix("@")
        if is_secret_field(password, Hint.PASSWORD) and not is_placeholder(password):
            yield url.start(2), url.end(2) - 1
        # A token may stand in for the user, as in a Sentry DSN or a git remote.
        if len(url[1]) >= 16 and is_secret(url[1], Hint.MAYBE):
            yield url.span(1)
    if "hooks" in text:
        yield from (hook.span(1) for hook in re.finditer(_WEBHOOK, text))


def _in_commands(text: str) -> Iterator[Stretch]:
    found = [(hint_of_field(flag[1]), flag.span(2)) for flag in re.finditer(_FLAG, text)]
    if "curl " in text:
        found += [(Hint.PASSWORD, user.span(1)) for user in re.finditer(_CURL_USER, text)]
    for hint, (start, end) in found:
        # A manual has this form too: `--password PASSWORD`, `--api-key overrides the file`.
        is_word = re.fullmatch(r"[A-Za-z_.,:`)-]+", value := text[start:end]) and _is_wordy(value)
        if hint and not is_word and is_secret(value, hint) and is_secret_field(value, hint):
            yield start, end


def _in_fields(text: str, lowered: str, named: re.Pattern[str]) -> Iterator[Stretch]:
    """The values in `name: value`, `name=value` and their quoted forms."""
    place, values = 0, re.compile(_VALUE)
    while field := named.search(lowered, place):
        place = field.end()
        before = text[max(field.start(1) - _LONGEST_NAME, 0) : field.start(1)]
        name = re.split(r"[^\w-]", before)[-1]
        # In a query or a connection string, what follows the sign is surely a value.
        is_pair = field[2] == "=" and before.removesuffix(name).endswith(("?", "&", ";"))
        hint = hint_of_field(name)
        if hint is None and is_pair and name.lower() in ("key", "sig"):
            hint = Hint.MAYBE
        if hint is None and before.lower().endswith("api key"):
            hint = Hint.CREDENTIAL
        if hint is None and name.isupper() and field[2] == "=":
            # A tool may print the environment, or a file of it.
            hint = _hint_of_variable(name) and Hint.MAYBE
        if name.lower().endswith("authorization"):
            scheme = re.match(r"[A-Za-z-]{2,12} ", text[place : place + 13])
            place += scheme.end() if scheme else 0
        if hint is None or not (value := values.match(text, place)):
            continue
        group = value.lastindex or 0
        start, end = value.span(group)
        if group == 3 and name.lower().endswith("cookie"):
            end = start + len(re.split(r"""[\n"'\\]""", text[start : start + 4096], maxsplit=1)[0])
        found = text[start:end]
        if group == 3 and not is_pair:
            found = found.rstrip(".:`*")
            # Prose and source code have this form too: `password: click here`, `token = a.b()`.
            is_code = text[end : end + 1] in ("(", "[") or re.fullmatch(r"[A-Za-z_.]+", found)
            secret = not is_code and is_secret(found, hint) and is_secret_field(found, hint)
            # In a listing of variables, as in `DB_PASSWORD=swordfish`, a word is the password.
            if hint is Hint.PASSWORD and name.isupper() and field[2] == "=" and found.isalpha():
                secret = text[end : end + 1] not in ("(", "[") and is_secret_field(found, hint)
        else:
            secret = is_secret_field(found, hint)
        if secret and not re.match(r"(?i)bearer |basic ", found):
            yield start, start + len(found)
        if secret or group == 3:
            place = end


def _is_bearer(token: str) -> bool:
    return is_secret(token) and not (_is_wordy(token) and (token.isalpha() or len(token) < 16))


def _is_basic(token: str) -> bool:
    try:
        decoded = binascii.a2b_base64(unquote(token).rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()


def _hint_of_variable(name: str) -> Hint | None:
    words = _words(name)
    if not words or words[-1] in _ABOUT_A_CREDENTIAL or words in (["pwd"], ["oldpwd"]):
        return None
    if any(word.endswith(_PASSWORD_ENDINGS) or word in ("pass", "pwd", "pw") for word in words):
        return Hint.PASSWORD
    if words[-1] in _CREDENTIAL_WORDS or re.search(_CREDENTIAL_NAME, "".join(words)):
        return Hint.CREDENTIAL
    if words[-1].endswith(("key", "token")) or (_CREDENTIAL_WORDS | _MAYBE_WORDS) & set(words):
        return Hint.MAYBE
    return None


def _words(name: str) -> list[str]:
    """The words of a name in any style of writing, without its numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_location(value: str) -> bool:
    """A URL, or the path of a file. A key in base64 may start with a slash too."""
    if re.match(r"https?://|~/|\./|[A-Z]:\\", value):
        return True
    return value.startswith("/") and _is_wordy(value, with_numbers=True)


def _is_wordy(value: str, with_numbers: bool = False) -> bool:
    """Whether it reads as words. `with_numbers` allows short numbers among them, as in `v2`."""
    if not with_numbers and re.search(r"[\d!@#$%^&*+=]", value):
        return False
    if re.search(r"[@#$%^&*+=]|\d{9}|[A-Za-z]\d++[A-Za-z]++\d", value):
        return False
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", value)
    if not words:
        return not value.isascii() or not any(map(str.isdigit, value))
    # Random letters make runs that are too long, change case too often, or lack vowels.
    if max(map(len, words)) > 15:
        return False
    if len(words) > 3 + len(re.findall(r"[^A-Za-z]+", value)) and len(value) < 4.5 * len(words):
        return False
    return not re.search(r"(?i)[b-df-hj-np-tv-xz]{6}", " ".join(words))
