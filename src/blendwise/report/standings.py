"""The leaderboards that a model file holds, each with its verdict."""

from dataclasses import dataclass
from functools import cached_property

from ..runtime.predictor import Predictor
from ..runtime.records import BLEND, Entry, Leaderboard, Verdict
from .axes import Axis

# A member that trails the blend by this many times the leaders' spread is off the scale.
FAR_BEHIND = 4


@dataclass(frozen=True)
class Standing:
    """Without `test_rows`, the scores are those of the held-out rows."""

    board: Leaderboard
    verdict: Verdict
    test_rows: int = 0

    @cached_property
    def axis(self) -> Axis:
        """One very bad member must not squeeze the contest at the top into a dot."""
        blend = self.board[BLEND]
        leaders = _around([blend, *self.board.entries[:2]])
        reach = FAR_BEHIND * (leaders.high - leaders.low)
        return _around([e for e in self.board if not abs(e.score - blend.score) > reach])


def _around(entries: list[Entry]) -> Axis:
    return Axis.around(value for entry in entries for value in (entry.score, *entry.interval))


def standings(predictor: Predictor) -> list[Standing]:
    """Test rows come first where the command line has noted some: they judge the final model."""
    held_out = Standing(predictor.leaderboard, predictor.verdict)
    test = predictor.metadata.test
    return [Standing(test.leaderboard, test.verdict, test.rows), held_out] if test else [held_out]
