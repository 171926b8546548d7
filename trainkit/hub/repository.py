"""Reads a model's repository, on the hub or in a folder, and never runs its code."""

import hashlib
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trainkit.errors import InputError, counted, listed, missing_extra
from trainkit.notes import note

KEY = "model.name"
is_building_base = ContextVar("is_building_base", default=False)
"""Then a network's size follows from a repository's files, and not from a checkpoint's word."""

_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")


def require_extra(with_lora: bool) -> None:
    if not all(map(find_spec, ["transformers", *["peft"] * with_lora])):
        raise missing_extra("pretrained", "hf", "transformers peft", "model")


@contextmanager
def quietly(problem: str, key: str = KEY) -> Iterator[None]:
    """Inside, the libraries print nothing but the bar of a download, and whatever they raise becomes one line."""
    from transformers.utils.logging import set_tqdm_hook

    loggers = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    hook = set_tqdm_hook(lambda make, args, options: make(*args, **options | {"disable": True}))
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # for a damaged or unusual file, they let any parser's error through
        reason = " ".join(str(error).split()).partition(". ")[0][:300]
        raise InputError(f"{problem}: {reason or type(error).__name__}", key) from error
    finally:
        set_tqdm_hook(hook)
        for logger, level in loggers.items():
            logger.setLevel(level)


@contextmanager
def building_base(is_from_files: bool) -> Iterator[None]:
    token = is_building_base.set(is_from_files)
    try:
        yield
    finally:
        is_building_base.reset(token)


class Repository:
    """Nothing is read until it is asked for, so a run that starts from a whole checkpoint never gets here."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision
        self.is_local = Path(name).is_absolute()

    @classmethod
    def of_base(cls, name: str, identity: Mapping[str, Any]) -> "Repository":
        """The one that an adapter was trained on, wherever it is now."""
        repository = cls(name, None if Path(name).is_absolute() else identity.get("commit"))
        needs = f"the checkpoint holds an adapter for {identity.get('name')}"
        try:
            found = repository.identity()
        except InputError as error:
            fix = "If the base is somewhere else now, add model.name=FOLDER"
            raise InputError(f"{needs}, which cannot be loaded: {error.message}\n{fix}", KEY) from None
        if found["sha256"] != identity.get("sha256"):
            raise InputError(f"{needs}, and {name} has other weights than that had; name an unchanged copy", KEY)
        return repository

    def identity(self) -> dict[str, Any]:
        """Its name and commit, and a hash of the files of its weights."""
        from huggingface_hub import snapshot_download

        folder, digest = self._config_file.parent, hashlib.sha256()
        for pattern in _WEIGHT_FILES:
            with quietly(f"cannot read the weights of {self.name}"):
                if not (self.is_local or _has_all(folder, pattern)):
                    snapshot_download(self.name, revision=self.commit, allow_patterns=[pattern, "*.index.json"])
                for path in (paths := sorted(folder.glob(pattern))):
                    with path.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
            if paths:
                return {"name": self.name, "commit": self.commit, "sha256": digest.hexdigest()}
        raise InputError(f"{self.name} has no file of weights, such as model.safetensors", KEY)

    @property
    def commit(self) -> str | None:
        """Every file comes from this one, even if the branch moves meanwhile."""
        return None if self.is_local else self._config_file.parent.name

    def config(self) -> dict[str, Any]:
        with quietly(f"cannot read the config.json of {self.name}"):
            return dict(json.loads(self._config_file.read_bytes()))

    def load(self, what: str, loader: Any, **options: Any) -> Any:
        with quietly(f"cannot load the {what} of {self.name}"):
            return loader.from_pretrained(self.name, revision=self.commit, trust_remote_code=False, **options)

    def weights(self, network: Any, dtype: torch.dtype) -> tuple[Any, dict[str, Tensor]]:
        """A network like this one, loaded, and its tensors. Those of a head that classifies are for other classes."""
        has_new_head = type(network).__name__.endswith("Classification")
        options = {"config": network.config, "dtype": dtype, "ignore_mismatched_sizes": True}
        options["use_kernels"] = False  # or on a GPU, transformers fetches code from the hub and runs it
        loaded, report = self.load("weights", type(network), output_loading_info=True, **options)
        prefix = next(name for name, part in loaded.named_modules() if part is loaded.base_model) * has_new_head
        wanted = {name: tensor for name, tensor in loaded.state_dict().items() if name.startswith(prefix)}
        absent = sorted(wanted.keys() & {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])})
        lacks = (
            f"{self.name} lacks {counted(len(absent), 'tensor')} of a {type(network).__name__} ({listed(absent, 3)})"
        )
        if 2 * len(absent) > len(wanted):
            raise InputError(f"{lacks}; its weights do not belong to its config.json", KEY)
        if absent:
            note(f"{lacks}, which start at random")
        return loaded, {name: tensor for name, tensor in wanted.items() if name not in absent}

    @cached_property
    def _config_file(self) -> Path:
        if not self.is_local:
            return self._download("config.json")
        if self.revision:
            raise InputError(f"{self.name} is a folder, which has no revisions; remove this", "model.revision")
        if not (file := Path(self.name, "config.json")).is_file():
            raise InputError(f"there is no file {file}; name a folder that save_pretrained wrote", KEY)
        return file

    def _download(self, file: str) -> Path:
        from huggingface_hub import errors, hf_hub_download

        name = self.name
        at, what = (f" at {self.revision!r}", "name and the revision") if self.revision else ("", "name")
        unknown = f"the hub has no model {name!r}{at} that you may read; check the {what}"
        unknown += ", or for a private one set HF_TOKEN"
        with quietly(f"cannot download {name}"):
            try:
                return Path(hf_hub_download(name, file, revision=self.revision))
            except errors.HFValidationError:
                raise InputError(f"{name!r} is neither a folder nor a name like owner/model", KEY) from None
            except errors.GatedRepoError:
                raise InputError(f"{name} is gated; accept its terms on the hub, and set HF_TOKEN", KEY) from None
            except errors.RevisionNotFoundError:
                raise InputError(f"{name} has no branch, tag or commit {self.revision!r}", "model.revision") from None
            except errors.RemoteEntryNotFoundError:
                raise InputError(f"{name} has no {file}, so it is no model of transformers", KEY) from None
            except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
                cause = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
                if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404):
                    raise InputError(unknown, KEY) from None
                fix = "unset HF_HUB_OFFLINE" if isinstance(cause, errors.OfflineModeIsEnabled) else "check the network"
                problem = f"cannot reach the Hugging Face hub, and {name} is not in its cache"
                raise InputError(f"{problem}; {fix}, or name a folder", KEY) from None


def _has_all(folder: Path, pattern: str) -> bool:
    """Shards are named like model-00001-of-00004."""
    stems = [path.stem for path in folder.glob(pattern)]
    return bool(stems) and ("-of-" not in stems[0] or stems[0].endswith(f"-of-{len(stems):05}"))
