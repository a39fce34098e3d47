"""Reads config.yaml, config.yaml.d, arguments and the environment, by k3s's rules."""

import os

from . import flags
from .common import Fatal, log, read

Values = dict[str, list[str]]


def from_files(path: str) -> Values:
    import yaml

    folder = f"{path}.d"
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    values: Values = {}
    for file in [path] + [f"{folder}/{name}" for name in names if name.lower().endswith((".yaml", ".yml"))]:
        try:
            document = yaml.safe_load(read(file)) or {}
        except yaml.YAMLError:
            # PyYAML's message quotes the line, which k3s's does not, and the line may hold a token.
            raise Fatal(f"yaml: cannot parse {file}") from None
        if not isinstance(document, dict):
            raise Fatal(f"yaml: unmarshal errors: {file} is not a mapping")
        for key, value in document.items():
            items = value if isinstance(value, list) else ["" if value is None else value]
            texts = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
            name = str(key).removesuffix("+")
            values[name] = (values.get(name, []) if name != str(key) else []) + texts
    return values


class Config:
    """`words` are the arguments that are no flags."""

    def __init__(self, command: str, args: list[str]) -> None:
        self.command = command
        self.args = args
        aliased = set()
        self.words: list[str] = []
        self.values: Values = {}
        rest = iter(args)
        for arg in rest:
            if not arg.startswith("-"):
                self.words.append(arg)
                continue
            key, equals, value = arg.lstrip("-").partition("=")
            if key in flags.ALIASES:
                aliased.add(key := flags.ALIASES[key])
            if key not in flags.KNOWN[command]:
                raise Fatal(f"flag provided but not defined: -{key}")
            given = value if equals else "true" if key in flags.SWITCHES else next(rest, None)
            if given is None:
                raise Fatal(f"flag needs an argument: -{key}")
            self.values.setdefault(key, []).append(given)
        self.path = self.get("config", "/etc/rancher/k3s/config.yaml")
        for key, values in from_files(self.path).items():
            if key in aliased:
                raise Fatal(f"Cannot use two forms of the same flag: {key}")
            if key in flags.KNOWN[command]:
                self.values.setdefault(key, values)
            elif command == "agent":
                raise Fatal(f"flag provided but not defined: -{key}")
            else:
                log("warning", f"Unknown flag --{key} found in config.yaml, skipping")

    def line(self) -> list[str]:
        """The command line with the files' keys put in. k3s reads the files anew for this, and keeps unknown keys."""
        keys = [f"--{key}={value}" for key, values in from_files(self.path).items() for value in values]
        return [self.command, *keys, *self.args]

    def get(self, key: str, default: str = "") -> str:
        values = self.values.get(key) or [os.environ.get(flags.VARIABLES.get(key, ""), "")]
        return values[-1] or default

    def on(self, key: str) -> bool:
        value = self.get(key, "false").lower()
        if value not in ("true", "t", "1", "false", "f", "0"):
            raise Fatal(f'invalid boolean value "{value}" for -{key}: parse error')
        return value in ("true", "t", "1")

    def all(self, key: str) -> list[str]:
        return [item for value in self.values.get(key, []) for item in value.split(",") if item]

    def secret(self, key: str) -> str:
        """`token` or `agent-token`. A file, if one is named, wins."""
        path = self.get(f"{key}-file")
        if path and not os.path.exists(path):
            raise Fatal(f'Timeout while trying to read the file "{path}"')
        return read(path).strip() if path else self.get(key)

    def critical(self) -> dict[str, str]:
        values = {key: ",".join(self.all(key)) or default for key, default in flags.CRITICAL.items()}
        return values | {"disable-servicelb": str("servicelb" in self.all("disable")).lower()}
