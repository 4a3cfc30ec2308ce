"""A command's SOURCE: a problem, a Gymnasium id or a file. Settings follow as in `ring:n=8,drift=1`."""

from __future__ import annotations

import ast
import difflib
import inspect
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabgym.errors import ModelError
from tabgym.problems.catalogue import CATALOGUE, HIDDEN
from tabgym.support.text import first_few

if TYPE_CHECKING:
    from tabgym.mdp.model import MDP

PROBLEMS = CATALOGUE | HIDDEN
GYMNASIUM_GAMMA = 0.99
SOURCE_HELP = (
    "A problem (see `tabgym list`), a Gymnasium id, or a .csv, .npz, .mdp or .pomdp file. Settings follow a colon: "
    "river-swim:n=12, FrozenLake-v1:map_name=8x8,is_slippery=false."
)
GAMMA_HELP = "The discount. The default is the source's own, or 0.99 for a Gymnasium id; a CSV needs one."
START_HELP = "The name or index of the start state. The default is the source's own."


def load_model(
    source: str, gamma: float | None = None, start: str | None = None
) -> tuple[Any, int | None, list[str]]:
    """The MDP or POMDP that `source` names, under `gamma` and from `start` if they are given.

    Returns:
        The model, the time limit of the problem or id, and notes on what was taken where the user gave nothing.
    """
    from tabgym.mdp.io import formats

    name, settings = _split(source)
    chosen = gamma is not None or "gamma" in settings
    if "gamma" in settings and gamma not in (None, settings["gamma"]):
        raise ValueError(f"gamma is given twice, as {settings['gamma']} and {gamma}")
    gamma = settings.pop("gamma", gamma)
    if problem := _problem_named(name):
        model = _build(problem, settings)
        time_limit = PROBLEMS[problem].time_limit
        origin = "the problem's own"
    elif formats.has_suffix(name, *formats.READABLE) or Path(name).is_file():
        if settings:
            raise ValueError(f"a file takes no settings, but got {', '.join(settings)}")
        model, time_limit, origin = _read(name, gamma), None, "the file's own"
    else:
        model, time_limit = _from_gymnasium(name, settings, start)
        origin = "the default for a Gymnasium id"

    mdp = getattr(model, "mdp", model)
    model = model.replace(gamma=gamma, start=None if start is None else _state_named(mdp, start))
    notes = [] if chosen else [f"gamma = {model.gamma:g}, {origin}; --gamma sets another"]
    if start is None:
        notes.append(f"start: {_describe_start(mdp)}; --start sets another")
    if formats.has_suffix(name, *formats.TABLES) and mdp.terminal.any():
        notes.append(f"states without rows, so terminal: {_some_states(mdp, mdp.terminal)}")
    return model, time_limit, notes


def is_random(source: str) -> bool:
    """Whether `source` is a problem that is drawn from a seed, and leaves that seed open."""
    from tabgym import problems

    name, settings = _split(source)
    problem = _problem_named(name)
    if problem is None or "seed" in settings:
        return False
    return "seed" in inspect.signature(getattr(problems, problem)).parameters


def import_from_current_folder() -> None:
    """Let a module that the user names be a script here. It comes last, so that it hides no installed package."""
    sys.path.append(str(Path.cwd()))


def parse_value(text: str) -> Any:
    """A Python literal, with true, false and none in any letter case. Anything else is a string."""
    text = text.strip()
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _split(source: str) -> tuple[str, dict[str, Any]]:
    name, *rest = re.split(r":\s*(?=[\w-]+=)", source, maxsplit=1)
    pairs = [item.split("=", 1) for text in rest for item in re.split(r",\s*(?=[\w-]+=)", text)]
    return name, {key.replace("-", "_"): parse_value(value) for key, value in pairs}


def _problem_named(name: str) -> str | None:
    if as_id := re.fullmatch(r"(?:tabgym:)?tabgym/(\w+)(?:-v0)?", name):
        name = as_id[1]
    plain = re.sub(r"[-_]", "", name.lower())
    return next((problem for problem in PROBLEMS if problem.replace("_", "") == plain), None)


def _build(problem: str, settings: dict[str, Any]) -> Any:
    from tabgym import problems

    function = getattr(problems, problem)
    try:
        return function(**settings)
    except TypeError as cause:
        if not settings:
            raise
        raise ValueError(
            f"{cause}; {problem} takes {', '.join(inspect.signature(function).parameters)}"
        ) from None


def _read(path: str, gamma: float | None) -> Any:
    from tabgym.mdp.io import formats
    from tabgym.mdp.model import MDP

    if formats.has_suffix(path, *formats.CASSANDRA):
        from tabgym.mdp.pomdp import load_model

        return load_model(path, gamma)
    return MDP.load(path, gamma)


def _from_gymnasium(env_id: str, settings: dict[str, Any], start: str | None) -> tuple[MDP, int | None]:
    import gymnasium as gym

    from tabgym.mdp.build.gym_wrappers import make_env, time_limit
    from tabgym.mdp.model import MDP

    if _problem_named(module := env_id.partition(":")[0]):
        raise ValueError(f"cannot read {env_id!r}: settings are written {module}:name=value,name=value")
    if ":" not in env_id and not re.search(r"-v\d+$", env_id):
        ids = {spec.name: spec.id for spec in gym.registry.values() if "toy_text" in str(spec.entry_point)}
        if env_id not in ids:
            known = [*(problem.replace("_", "-") for problem in PROBLEMS), *ids.values()]
            close = difflib.get_close_matches(env_id, known, 1)
            hint = f"did you mean {close[0]}?" if close else "`tabgym list` shows the problems"
            raise ModelError(f"{env_id!r} is no problem, Gymnasium id or file: {hint}")
        env_id = ids[env_id]
    if ":" in env_id:
        import_from_current_folder()
    env = make_env(env_id, **settings)
    return MDP.from_gym(
        env, gamma=GYMNASIUM_GAMMA, start=None if start is None else parse_value(start)
    ), time_limit(env)


def _state_named(mdp: MDP, text: str) -> Any:
    return next((name for name in mdp.state_names if str(name) == text), parse_value(text))


def _describe_start(mdp: MDP) -> str:
    if (count := (mdp.start > 0).sum()) > 1:
        return f"drawn from {count:,} states"
    return f"state {_some_states(mdp, mdp.start > 0)}"


def _some_states(mdp: MDP, mask: Any) -> str:
    from tabgym.mdp.labels import printable

    return first_few(mask.nonzero()[0], lambda state: printable(mdp.state_name(state), 40), 5)
