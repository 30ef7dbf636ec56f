"""What to tell someone who passes an argument that only PPO or A2C has."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

_STEP = "the prox step takes the place of clipping. Lower `step_size` (or `learning_rate`) for smaller updates"
_NOISE = "for smooth exploration, pass `noise_correlation=0.9` to PDA or PMD"
_OPTIMIZER = "pass `policy_kwargs=dict(optimizer_class=..., optimizer_kwargs=...)`"
ADVICE = {
    "clip_range": _STEP,
    "target_kl": _STEP,
    "clip_range_vf": "values are not clipped. Lower `critic_learning_rate` for a steadier critic",
    "n_epochs": "PDA and PMD count minibatches, in `gradient_steps` and `critic_gradient_steps`",
    "vf_coef": "the critic has its own optimiser. Use `critic_learning_rate`",
    "use_sde": _NOISE,
    "sde_sample_freq": _NOISE,
    "full_std": _NOISE,
    "use_expln": _NOISE,
    "squash_output": "actions are measured in the box's half-widths and clipped, so leave it out",
    "use_rms_prop": _OPTIMIZER,
    "rms_prop_eps": _OPTIMIZER,
}
SWITCHED_OFF = {"use_sde": False, "sde_sample_freq": -1, "squash_output": False}


def refuse_unknown(owner: str, arguments: Mapping[str, Any], known: Iterable[str]) -> None:
    """Raise ``ValueError`` for the first of ``arguments`` that is not ``known``."""
    known = set(known)
    for name, value in arguments.items():
        if name in known or (name in SWITCHED_OFF and value == SWITCHED_OFF[name]):
            continue
        close = difflib.get_close_matches(name, known, n=1)
        advice = ADVICE.get(name, f"the nearest is `{close[0]}`" if close else "leave it out")
        raise ValueError(f"`{name}` is {value!r}, but {owner} has no such argument: {advice}.")
