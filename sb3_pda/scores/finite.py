"""Finite actions: one output for each choice, and z(s, a) is the output of a."""

import torch as th

from sb3_pda.prox.arrays import Array, Reader, clip, like, namespace, one_hot
from sb3_pda.prox.distributions import Categorical
from sb3_pda.prox.maps import Entropy, SimplexProx
from sb3_pda.scores.gradient import error_slopes
from sb3_pda.scores.head import ALL, Centred, Context, Head, NoiseSource, Opinion, ProxMap, Rows, take
from sb3_pda.scores.running_sum import RunningSum
from sb3_pda.step_rules import LOG_GREEDY


class FiniteHead(Head):
    """``factors`` independent choices among ``choices`` each."""

    def __init__(self, factors: int, choices: int, prox: SimplexProx) -> None:
        super().__init__()
        self.shape = (-1, factors, choices)
        self.prox_map = prox
        self.n_columns = factors
        self.n_outputs = self.n_noises = self.n_masks = factors * choices

    def prox(self, read: Reader, running_sum: RunningSum) -> ProxMap:
        log_scale = read(running_sum.log_scale)
        scale = namespace(log_scale).exp(clip(log_scale, -LOG_GREEDY, LOG_GREEDY))
        scale = scale if isinstance(scale, th.Tensor) else float(scale)  # neither kind widens float32
        is_plain = isinstance(scale, float) and scale == 1

        def solve(outputs: Array, context: Context) -> Categorical:
            scores = self._masked(outputs, context)
            if not is_plain:  # with the best score at 0, no scale can drown the noise that separates ties
                scores = (scores - namespace(scores).amax(scores, axis=-1, keepdims=True)) * scale
            return Categorical(scores, self.prox_map)

        return solve

    def noise(self, source: NoiseSource, shape: tuple[int, ...]) -> Array:
        return source.gumbel((*shape, self.n_noises))

    def centred(self, policy: Categorical, actions: th.Tensor, source: NoiseSource, running_sum: RunningSum) -> Centred:
        probs = policy.log_probs.exp()
        return _Centred((like(one_hot(actions, self.shape[-1]), probs) - probs).flatten(1))

    def imitate(self, opinion: Opinion) -> Array:
        return self.prox_map.scores(opinion.log_probs)

    def distribution(self, opinion: Opinion, context: Context) -> Categorical:
        return Categorical(self._masked(opinion.log_probs, context), Entropy())

    def _masked(self, scores: Array, context: Context) -> Array:
        if context.masks is not None:
            xp = namespace(scores)
            scores = xp.where(context.masks, scores, -xp.inf)
        return scores.reshape(self.shape)


class _Centred(Centred):
    """c[z](s, a) = ⟨z(s), onehot(a) − π_k(s)⟩."""

    def __init__(self, surprise: th.Tensor) -> None:
        self.surprise = surprise

    def __call__(self, outputs: th.Tensor, rows: Rows = ALL) -> th.Tensor:
        return (outputs * take(self.surprise, rows)).sum(-1)

    def error_gradient(self, outputs: th.Tensor, rows: Rows, targets: th.Tensor) -> th.Tensor:
        surprise = take(self.surprise, rows)
        return error_slopes((outputs * surprise).sum(-1), targets).unsqueeze(1) * surprise

    def reference(self, distribution: Categorical) -> th.Tensor:
        return self(distribution.log_probs.flatten(1).nan_to_num(neginf=0.0))

    def regressors(self, start_outputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        return self.surprise, self.surprise[:, :0]
