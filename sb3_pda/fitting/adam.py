"""Adam's step without its Python wrappers, which take four times as long as the kernel on a small network."""

from collections.abc import Callable

import torch as th


def bind_step(optimizer: th.optim.Optimizer) -> Callable[[], object]:
    """``optimizer.step``, or for a plain fused Adam that has stepped before, the kernel that it would call."""
    group = optimizer.param_groups[0]
    is_plain = type(optimizer) is th.optim.Adam and len(optimizer.param_groups) == 1 and group["fused"]
    is_hooked = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks or "step" in vars(optimizer)
    parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
    states = [optimizer.state.get(parameter) for parameter in parameters]
    if not is_plain or is_hooked or group["amsgrad"] or group["weight_decay"] or not (states and all(states)):
        return optimizer.step
    means, squares, counts = ([state[key] for state in states if state] for key in ("exp_avg", "exp_avg_sq", "step"))
    settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    ones = [th.ones_like(count) for count in counts]

    def step() -> None:
        th._foreach_add_(counts, ones)
        th._fused_adam_(parameters, [p.grad for p in parameters], means, squares, [], counts, **settings)

    return step
