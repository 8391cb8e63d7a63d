"""The base of every settings section, and the value types that they share.

Values arrive as people type them, so each type takes every spelling that has one meaning.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator
from pydantic.alias_generators import to_snake

from ..kube import canonical, quantity

T = TypeVar("T")
MASK = "**********"

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_LABEL_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


class InvalidError(ValueError):
    """Raised by a validator. `key` names the field at fault when a whole section is being checked."""

    def __init__(self, found: str, fix: str, key: str = "") -> None:
        # pydantic shows this text to those who build settings in Python.
        super().__init__(f"{key + ': ' if key else ''}{found}. Fix: {fix}")
        self.found, self.fix, self.key = found, fix, key


class SecretText(str):
    """A secret in a free-form field: a model's `env` or `args`, or Helm values. Checks read it as any other text."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(MASK)


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, data: Any) -> Any:
        """An empty key means its default, and a key pasted from Kubernetes YAML means its snake_case."""
        if not isinstance(data, dict):
            return {} if data in (None, "") else data
        aliases = {field.alias: name for name, field in cls.model_fields.items() if field.alias}
        found, spellings = {}, dict[str, str]()
        for key, value in data.items():
            if value is not None:
                name = to_snake(key) if to_snake(str(key)) in cls.model_fields else key
                if (first := spellings.setdefault(aliases.get(name, name), key)) != key:
                    raise InvalidError(f"is set twice, as {first} and as {key}", "Remove one of them.", name)
                found[name] = value
        return found


def section_in(annotation: Any) -> type[Section] | None:
    """The section that a field holds, alone or in a list or a map."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def key_at(path: Sequence[int | str]) -> str:
    """As `pulumi config set --path` writes it: `models[0].name`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def beside_written(
    value: Any, written: Any, path: tuple[int | str, ...]
) -> Iterator[tuple[Any, Any, tuple[int | str, ...]]]:
    """Each innermost part of the config at `path`, with what the stack's file has in its place, and its path."""
    if isinstance(value, dict) and isinstance(written, dict):
        for key in filter(written.__contains__, value):
            yield from beside_written(value[key], written[key], (*path, key))
    elif isinstance(value, list) and isinstance(written, list):
        for index, pair in enumerate(zip(value, written, strict=False)):
            yield from beside_written(*pair, (*path, index))
    else:
        yield value, written, path


def _text(value: Any) -> Any:
    """YAML and `config set --path` turn `true` and `8` into typed values, also where text is meant."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _many(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _clearly_whole(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2}([.,]\d{3})+\s*", value):
        digits = re.sub(r"\D", "", value)
        raise InvalidError(
            "is ambiguous, because its separator could be a decimal point", f"Write digits only: {digits}."
        )
    if isinstance(value, bool):
        raise InvalidError("is not a number", "Write a whole number.")
    return value


def _not_a_number(value: Any) -> Any:
    if isinstance(value, int | float):
        found = "was read as a number, which drops trailing zeros, so 1.10 would install 1.1"
        raise InvalidError(found, "Put the version in quotes, or write all three parts, as in 1.10.0.")
    return value


def without_login(image: str) -> str:
    """An image's name has `@` only before its digest."""
    if re.search(r"@(?!sha\d+:)", image):
        fix = "Remove them, and put the registry's credentials in images.pull_secret."
        raise InvalidError("holds a user name or a password", fix)
    return image


def _no_scheme(image: str) -> str:
    if "://" in image:
        name = image.partition("://")[2].partition("?")[0]
        raise InvalidError("is a URL, and an image name has no scheme", f"Write {name}.")
    return image


def _seconds(value: Any) -> int:
    match = re.fullmatch(
        r"(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s?)?", "".join(str(value).lower().split())
    )
    total = (
        sum(int(n or 0) * unit for n, unit in zip(match.groups(), (3600, 60, 1), strict=True)) if match else 0
    )
    if not 0 < total <= 86_400:
        raise InvalidError(
            "is not a duration between one second and one day", "Write it like 600, 90s, 10m or 2h."
        )
    return total


def matching(pattern: str, what: str, fix: str, longest: int = 253) -> AfterValidator:
    def check(value: str) -> str:
        if len(value) > longest:
            raise InvalidError(f"is longer than {longest} characters", "Shorten it.")
        if not re.fullmatch(pattern, value):
            raise InvalidError(f"is not {what}", fix)
        return value

    return AfterValidator(check)


def _label_key(value: str) -> str:
    if not re.fullmatch(rf"({_DNS_NAME}/)?{_LABEL_NAME}", value) or len(value.rpartition("/")[0]) > 253:
        raise InvalidError("is not a label key", "Write a name such as pool or example.com/pool.")
    return value


def _domain(value: str) -> str:
    name = value.strip().lower().removesuffix(".")
    host = re.split(r"[/:?#]", name.rpartition("://")[2].rpartition("@")[2].removeprefix("*."))[0]
    if host != name and re.fullmatch(_DNS_NAME, host):
        raise InvalidError(
            "is not a bare domain name", f"Write {host}, with no scheme, port, path or wildcard."
        )
    too_long = len(name) > 180 or any(len(label) > 63 for label in name.split("."))
    if not re.fullmatch(_DNS_NAME, name) or too_long or name.rpartition(".")[2].isdigit():
        raise InvalidError("is not a domain name", "Write a name such as ai.example.com.")
    return name


def _amount(least: str, example: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        try:
            amount = quantity.parse(value.strip())
        except ValueError:
            unit = re.fullmatch(r"\s*([\d.]+)\s*([KMGT])i?B?\s*", value, re.IGNORECASE)
            meant = f"{unit[1]}{unit[2].upper()}i" if unit and example.endswith("i") else example
            raise InvalidError("is not a Kubernetes quantity", f"Write {meant}.") from None
        if amount < quantity.parse(least):
            raise InvalidError(f"is less than {least}", f"Write an amount such as {example}.")
        return value.strip()

    return check


Text = Annotated[str, BeforeValidator(_text)]
Secret = Annotated[SecretStr, BeforeValidator(_text)]
Many = Annotated[tuple[T, ...], BeforeValidator(_many)]
Integer = Annotated[int, BeforeValidator(_clearly_whole)]
Count = Annotated[Integer, Field(ge=0, le=10_000)]
Positive = Annotated[Integer, Field(ge=1, le=10_000)]
Seconds = Annotated[int, BeforeValidator(_seconds)]
Cpu = Annotated[Text, AfterValidator(_amount("1m", "8 or 500m")), AfterValidator(canonical.cpu)]
Bytes = Annotated[Text, AfterValidator(_amount("1Mi", "16Gi")), AfterValidator(canonical.size)]
Domain = Annotated[Text, AfterValidator(_domain)]
LabelKey = Annotated[Text, AfterValidator(_label_key)]
LabelValue = Annotated[
    Text, matching(f"({_LABEL_NAME})?", "a label value", "Use at most 63 letters, digits, '-', '_' and '.'.")
]
Labels = dict[LabelKey, LabelValue]
Name = Annotated[
    Text, matching(_DNS_NAME, "a Kubernetes name", "Use lower-case letters, digits, '-' and '.'.")
]
ShortName = Annotated[
    Text, matching(_DNS_LABEL, "a Kubernetes name", "Use lower-case letters, digits and '-'.", 53)
]
Image = Annotated[
    Text,
    AfterValidator(without_login),
    AfterValidator(_no_scheme),
    matching(r"[\w][\w.:@/-]*(?<!/)", "an image name", "Write it as host/path:tag.", 500),
]
S3Endpoint = Annotated[Text, matching(r"https?://[\w.:-]+/?", "a URL", "Write https://host[:port].")]
ChartVersion = Annotated[str, BeforeValidator(_not_a_number)]
