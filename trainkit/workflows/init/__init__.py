"""`trainkit init`: from a data file or folder to a short config that trains unedited."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trainkit.assembly.assemble import build_task
from trainkit.assembly.checking.experiment import check_config
from trainkit.config.merge import apply_override
from trainkit.config.node import Node, Origin, from_plain
from trainkit.data.profile import Guess, Profile
from trainkit.data.readers.shards import data_path, is_glob, shards_of
from trainkit.data.readers.text import reading
from trainkit.data.task import Guessable, SuggestsEpochs
from trainkit.errors import InputError, counted
from trainkit.files.writing import writing
from trainkit.notes import silenced
from trainkit.registry import components
from trainkit.workflows.init.draft import Draft
from trainkit.workflows.init.files import find_splits, first_shard

_ALIEN = "train lacks most of its labels; data.label_map can rename them"


def init(data: Path, output: Path, labels: Sequence[str], texts: Sequence[str], overrides: Sequence[str]) -> str:
    """Writes the config, and returns its text."""
    if output.exists() or output.is_symlink():
        raise InputError(f"{output} exists, and init overwrites nothing; name another file with --output")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {output}: its folder is missing")
    with reading(data):
        (shards_of(data)[0] if is_glob(data) else data).stat()
        splits = find_splits(data)
    draft = Draft(_given(overrides))
    label, several = next(iter(labels), None), _several_labels(labels, draft.values.get("label"))
    for name, path in splits.items():
        draft.guess(name, path, "found by its name" * (path != data))
    try:
        train = draft.values["train"]
        shards = data_path(list(map(Path, train))) if isinstance(train, list) else train
        name, guess = _best_guess(Profile(first_shard(shards), dict(draft.values), label, texts, shards, several))
        if guess.refusal:
            raise InputError(guess.refusal)
        draft.guess("type", name, guess.reason)
        draft.follow(guess)
        task = _fit(draft, guess)
    except InputError as error:
        names_option = error.key or "data." in (error.fix or "")
        hint = "\ninit takes options too, as in: trainkit init DATA data.KEY=VALUE" if names_option else ""
        raise InputError(error.message + hint) from error
    text = draft.text(output.parent, task.suggested_epochs())
    with writing(output), output.open("x", encoding="utf-8") as file:
        file.write(text)
    return text


def _given(overrides: Sequence[str]) -> dict[str, Any]:
    root = Node({}, Origin("init", Path.cwd()))
    for override in overrides:
        if not override.startswith("data."):
            raise InputError(f"argument {override}: init takes data.KEY=VALUE alone; edit the config for the rest")
        apply_override(root, override)
    given = root.nearest("data").plain()
    paths = [name for name in ("train", "dev", "test", "vectors") if isinstance(given.get(name), str)]
    return dict(given) | {name: Path(given[name]) for name in paths}


def _several_labels(labels: Sequence[str], given: Any) -> list[str]:
    every = list(dict.fromkeys([*labels, *map(str, given if isinstance(given, list) else [given] if given else [])]))
    return every if len(every) > 1 else []


def _best_guess(profile: Profile) -> tuple[str, Guess]:
    """A task's complaint counts only if no other task can take the data."""
    guesses: dict[str, Guess] = {}
    complaints: list[InputError] = []
    for name, task in components("data").items():
        if isinstance(task, Guessable) and profile.given.get("type", name) == name:
            try:
                with silenced():
                    guesses |= {name: guess} if (guess := task.guess(profile)) else {}
            except InputError as error:
                complaints.append(error)
    if guesses:
        return max(guesses.items(), key=lambda item: item[1].confidence)
    if complaints:
        raise complaints[0]
    if profile.is_asked:
        return profile.given["type"], Guess(0, "")
    raise InputError(f"{profile.path} has no columns that init can see; set data.delimiter, or data.format")


def _fit(draft: Draft, guess: Guess) -> Any:
    """Reads the data as training will, so that a config which is written also works."""
    found = {name: draft.take(name) for name in ("dev", "test") if name in draft.guessed}
    task = _remedied(draft, lambda: _fitted(draft))
    num_samples = len(task.dataset("train"))
    for name in ("dev", "test"):  # those that the user gave, which stay whatever is wrong with them
        if name in task.splits and (problem := _problem_with(draft, task, name)):
            draft.remarks.append(f"{name} needs a look: {problem}")
    for name, path in found.items():
        draft.guess(name, path, "found by its name")
        if (problem := _problem_with(draft, task, name)) == _ALIEN and "label_map" not in draft.values:
            with_stops = {f"{label}.": label for label in task.facts().get("labels", ())}
            draft.guess("label_map", with_stops, f"the labels in {path.name} end in a full stop")
            if problem := _problem_with(draft, task, name):
                draft.take("label_map")
        if problem:
            draft.take(name)
            draft.remarks.append(f"{path.name} is not used as {name}: {problem}")
    if "dev" in draft.values:
        return task
    share = 0.2 if num_samples < guess.enough_for_tenth else 0.1 if num_samples <= 100_000 else 0.02
    draft.guess("dev", *guess.dev or (share, f"held out of {counted(num_samples, 'sample')}"))
    if guess.split:
        draft.guess("split", *guess.split)
    if num_samples < 1000 or guess.split:  # otherwise there is enough to split
        with silenced():
            (task := _fitted(draft)).dataset("dev")
    return task


def _fitted(draft: Draft) -> Any:
    (task := _task(draft)).fit()
    return task


def _remedied(draft: Draft, read: Callable[[], Any]) -> Any:
    """Reads again for as long as an error has a remedy."""
    while True:
        try:
            return read()
        except InputError as error:
            if not draft.remedy(error):
                raise


def _problem_with(draft: Draft, fitted: Any, split: str) -> str | None:
    def read() -> tuple[Any, Any]:
        (task := _task(draft)).load_state_dict(fitted.state_dict())
        return task, task.dataset(split)

    try:
        with silenced():
            task, dataset = _remedied(draft, read)
    except InputError as error:
        return error.message.partition("\n")[0]
    unseen, probed = task.facts().get("unseen_index"), range(0, len(dataset), -(-len(dataset) // 100))
    targets = [dataset[index][1] for index in probed] if unseen is not None else []
    is_alien = 2 * sum(getattr(t, "ndim", 0) == 0 and bool(t == unseen) for t in targets) > len(probed)
    return _ALIEN if is_alien else None


def _task(draft: Draft) -> Any:
    values = {key: str(value) if isinstance(value, Path) else value for key, value in draft.values.items()}
    task = build_task(check_config(from_plain({"data": values}, Origin("init", Path.cwd())), trust_code=False))
    if not isinstance(task, SuggestsEpochs):
        raise InputError(f"init has no settings to suggest for {values['type']}; write its config yourself")
    return task
