"""Hydra composes a job from its `defaults` list and config groups, and OmegaConf resolves its references.

Hydra reads every file through `job_file.read_config`, by a config source of our own. So a group's file is as harmless
as a job file, and its paths start from its own folder. A job that needs neither step never loads this module.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from feat.cli.job_file import read_config
from feat.errors import InputError

_IN_JOB = "In '_job_': "  # how Hydra's messages name the job file


class _DataFiles(ConfigSource):
    """Its paths are in hexadecimal, so that no folder's name means anything to Hydra's grammar."""

    @staticmethod
    def scheme() -> str:
        return "feat"

    def _at(self, config_path: str, suffix: str = "") -> Path:
        return Path(
            bytes.fromhex(self.path).decode(errors="surrogateescape"), config_path.removesuffix(suffix) + suffix
        )

    def load_config(self, config_path: str) -> ConfigResult:
        config = OmegaConf.create(read_config(path := self._at(config_path, ".yaml")))
        stated = re.search(r"^\W*#\s*@package\s+([\w.]+)", path.read_text("utf-8", "replace"), re.M)
        package = stated[1] if stated else "_global_" if config_path.startswith("experiment/") else None
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def available(self) -> bool:
        return self._at("").is_dir()

    def is_group(self, config_path: str) -> bool:
        return not config_path.startswith("hydra") and self._at(config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return not config_path.startswith("hydra") and self._at(config_path, ".yaml").is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return sorted(path.stem for path in self._at(config_path).glob("*.yaml"))


def explained(error: Exception) -> str:
    """An error of Hydra's or OmegaConf's in one line."""
    return " ".join(re.split(r"Config search path|To append to your config|\s+full_key", str(error))[0].split())


def composed(content: dict[str, Any], choices: Sequence[str], folders: Sequence[Path]) -> Any:
    """The job with its defaults merged in. `choices` are overrides of groups, which are sought in the `folders`."""
    if not isinstance(defaults := content.get("defaults") or [], list) or re.search(r"\bhydra\b", str(defaults)):
        raise InputError(
            "`defaults` must be a list such as [{molecule: NAME}, _self_], with none of Hydra's own groups."
        )
    Plugins.instance().register(_DataFiles)
    sources = ",".join(
        f"'feat://{str(folder.absolute()).encode(errors='surrogateescape').hex()}'" for folder in folders
    )
    try:
        ConfigStore.instance().store(
            "_job_", content | {"defaults": defaults + ["_self_"] * ("_self_" not in defaults)}
        )
        with hydra.initialize(config_path=None, version_base="1.3"):
            return OmegaConf.to_container(hydra.compose("_job_", [f"hydra.searchpath=[{sources}]", *choices]))
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, ValueError, AssertionError, RecursionError) as error:
        if (absent := re.match(r"Could not override '(.+?)'\.\s+(No match|Did you)", str(error))) and (
            own := [choice for choice in choices if choice.startswith(f"{absent[1]}=")]
        ):  # a group that the job does not list is added to it
            if absent[1] in composed(content, [choice for choice in choices if choice not in own], folders):
                raise InputError(f"The job sets {absent[1]} itself. To merge with that, write +{own[0]}.") from None
            return composed(content, [f"+{choice}" if choice in own else choice for choice in choices], folders)
        raise InputError(f"Cannot compose the job: {explained(error).removeprefix(_IN_JOB)}") from error


def resolved(job: dict[str, Any]) -> Any:
    """The job with each reference replaced by its value."""
    try:
        return OmegaConf.to_container(OmegaConf.create(job), resolve=True, throw_on_missing=True)
    except (OmegaConfBaseException, RecursionError) as error:
        raise InputError(
            f"Cannot resolve the job: {explained(error)}. A reference needs a key that the job sets."
        ) from error
