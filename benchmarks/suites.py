"""Every experiment. Each module has ``SUITES`` of runs, and a ``report`` that prints its tables and draws its plots."""

from benchmarks import ablation, costs, endurance, masks, observations, paper, regret, returns, zoo

EXPERIMENTS = {
    module.__name__.removeprefix("benchmarks."): module
    for module in (returns, ablation, zoo, costs, paper, regret, masks, observations, endurance)
}
SUITES = {name: runs for module in EXPERIMENTS.values() for name, runs in module.SUITES.items()}
