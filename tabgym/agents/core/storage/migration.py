"""Reading the agent files of format version 1, whose arrays were named after the attributes that held them."""

from typing import Any

import numpy as np

from tabgym.agents.core.schedules import CONSTANT, POWER_LAW, VISITS, Decay
from tabgym.agents.core.settings import merged
from tabgym.support.arrays import Array

RENAMED = {
    "_granted": "budget",
    "episodes": "recent_episodes",
    "life": "env_state",
    "_largest_initial": "largest_initial_value",
    "tables.q": "q",
    "tables.v": "v",
    "tables.visits": "visits",
    "tables.alpha": "alpha",
    "tables.exploration.softmax": "softmax",
    "tables.exploration.decay": "exploration",
    "tables.exploration.visits": "state_visits",
    "tables.memory": "memory",
    "tables.policy": "planned_actions",
    "tables.scores": "planned_scores",
    "tables.allowance": "allowance",
    "tables.clock": "plan_clock",
    "tables.starts": "starts",
    "_env_rng": "env_rng",
    "_spans": "spans",
    "_always_converged": "always_converged",
    "_gram": "gram",
    "_moments": "moments",
    "_life": "env_state",
}
"""Old name: new name. A name changes only for a class that lists the new one in `saved`."""


def header_from_version_1(cls: Any, header: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """The header as version 2 has it."""
    names = cls.setting_names()
    settings = {name: None for name in ("seed", "gamma", "reward_range") if name in names}
    not_taken = {"reward_range", *merged(cls, "without")} - set(names)
    stored = {name: value for name, value in header["settings"].items() if name not in not_taken}
    foreign = header["model"].startswith("foreign")
    model = {"foreign": foreign, "version_1" if foreign else "outcomes": header["model"]}
    if "quantizer" in arrays:
        model["quantizer"] = arrays["quantizer"].tolist()
    env = {
        "model": model,
        "shape": header["shape"],
        "reward_range": header["task"]["reward_range"],
        "mixed_envs": header["mixed_envs"],
    }
    if "_fingerprint" in arrays:
        env["structure"] = arrays["_fingerprint"].item()
    return header | {"settings": settings | stored, "gamma": header["task"]["gamma"], "env": env}


def state_from_version_1(agent: Any, arrays: dict[str, Array]) -> dict[str, Array]:
    """The state as version 2 has it. What version 1 did not keep stays as it is in the fresh `agent`."""
    listed = merged(type(agent), "saved")
    state = {}
    for key, array in arrays.items():
        old = next((old for old in RENAMED if f"{key}.".startswith(f"{old}.") and RENAMED[old] in listed), "")
        state[RENAMED.get(old, "") + key.removeprefix(old)] = array
    for schedule in [key.removesuffix(".delay") for key in state if key.endswith(".delay")]:
        _complete_schedule(agent, schedule, state)
    if "recent_episodes" in state:
        log = state["recent_episodes"]
        log[1, 1] = state["counts.times"] @ state["counts.reward_low"] - log[0, 0]
    fresh: dict[str, Array] = agent.export_state()
    return fresh | state


def _complete_schedule(agent: Any, name: str, state: dict[str, Array]) -> None:
    """Every schedule was a power law by visits. The file's own values hold, whatever the defaults are now."""
    decay = Decay(*(state[f"{name}.{field}"].item() for field in ("start", "power", "delay", "floor")))
    state[f"{name}.shape"] = np.array(POWER_LAW)
    state[f"{name}.clock"] = np.array(VISITS if decay.power else CONSTANT)
    state[f"{name}.now"] = np.array([0.0, decay.start])
    setting = name.rpartition(".")[2]
    if setting == "exploration":
        setting = "temperature" if state["softmax"] else "epsilon"
    if setting in agent.settings:
        agent.record_setting(setting, decay if decay.power else decay.start)
