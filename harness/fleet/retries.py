"""After an attempt: does it count, and does the case need another?"""

from collections import Counter

from harness.execute.verdict import harming_cards
from harness.fleet.queued_task import QueuedTask
from harness.fleet.supervisor import AttemptReport
from harness.results import Result, Status

DISTURBANCES = 3  # a case that is killed this often is itself the cause, as by eating all memory
_CARDS_PER_CASE = 2  # in a row, as one may have been bad already; or one more in all its repeats
_CARDS_PER_RUN = 4  # or half of them, if that is more
_MOST_BANS = 2  # after this many, no further suspect is given a second card
_HANGS_CONFIRMED = 3  # of one function: each costs a card its whole timeout


def is_harmful(report: AttemptReport) -> bool:
    return report.card_failed or report.result.status in (Status.HANG, Status.CRASH)


class RetryPolicy:
    def __init__(self) -> None:
        self.banned: dict[str, str] = {}  # family: why its other cases must not run
        self._confirmed: Counter[str] = Counter()
        self._suspects: list[QueuedTask] = []
        self._bans = 0
        self._lost: set[str] = set()  # cards that failed under a case

    def record(self, queued: QueuedTask, report: AttemptReport, *, second_card: bool) -> bool:
        """Bring `queued.results` and `queued.wanted` up to date. True if the attempt counts."""
        result = report.result
        if report.card_failed:
            return self._card_failed(queued, report)
        if report.disturbed:
            queued.disturbances += 1
            if queued.disturbances < DISTURBANCES * queued.task.repeat:
                queued.wanted += 1
                return False
        queued.suspect = False
        queued.results.append(result)
        if len(queued.results) == 1 and report.launched:
            queued.wanted += queued.task.repeat - 1
            if second_card and not queued.wanted and not result.status.acceptable:
                queued.wanted = int(self._worth_confirming(queued, report))
        return True

    def _worth_confirming(self, queued: QueuedTask, report: AttemptReport) -> bool:
        """Whether to run a failed case again on another card."""
        if not is_harmful(report):
            return True
        self._confirmed[queued.family] += 1
        return self._confirmed[queued.family] <= _HANGS_CONFIRMED

    def reason_to_stop(self, cards: int) -> str:
        """Why the whole run must stop, if it must.

        A compiler's bug can make many functions harm cards at once. Confirming each takes too long.
        """
        if len(self._lost) < max(_CARDS_PER_RUN, cards / 2):
            return ""
        return f"{len(self._lost)} of {cards} cards failed under cases, so the rest were spared"

    def _card_failed(self, queued: QueuedTask, report: AttemptReport) -> bool:
        result = report.result
        queued.cards_lost.append(result.device)
        self._lost.add(result.device)
        enough = _CARDS_PER_CASE if queued.suspect else _CARDS_PER_CASE + 1
        confirmed = len(queued.cards_lost) >= enough
        if confirmed:
            self._ban(queued, result)
        else:
            queued.wanted += 1
            queued.suspect = True
            self._suspects.append(queued)
        if self._bans >= _MOST_BANS:
            for other in (each for each in self._suspects if each.suspect):
                why = f"{other.cards_lost[-1]} failed under {other.task.case.id}"
                self.banned.setdefault(other.family, f"{why}, and too many are lost to risk more")
        return confirmed

    def _ban(self, queued: QueuedTask, result: Result) -> None:
        case, cards = queued.task.case, " and ".join(queued.cards_lost)
        queued.results.append(harming_cards(case, result, queued.cards_lost))
        queued.wanted, queued.suspect = 0, False
        self._bans += 1
        self.banned[queued.family] = f"{case.id} took {cards} down, so its function was stopped"
