"""After an attempt: does it count, and does the case need another?"""

from collections import Counter

from harness.execute.verdict import harming_cards
from harness.fleet.supervisor import Visit
from harness.fleet.ticket import Ticket
from harness.results import Result, Status

DISTURBANCES = 3  # a case that is killed this often is itself the cause, as by eating all memory
_CARDS_PER_CASE = 2  # in a row, as one may have been bad already; or one more in all its repeats
_CARDS_PER_RUN = 4  # or half of them, if that is more
_CARD_KILLERS = 2  # after this many, no further suspect is given a second card
_HANGS_CONFIRMED = 3  # of one function: each costs a card its whole timeout


def is_harmful(visit: Visit) -> bool:
    return visit.card_failed or visit.result.status in (Status.HANG, Status.CRASH)


class Blame:
    def __init__(self) -> None:
        self.banned: dict[str, str] = {}  # family: why its other cases must not run
        self._confirmed: Counter[str] = Counter()
        self._suspects: list[Ticket] = []
        self._convicted = 0
        self._lost: set[str] = set()  # cards that failed under a case

    def weigh(self, ticket: Ticket, visit: Visit, *, second_card: bool) -> bool:
        """Bring `ticket.results` and `ticket.wanted` up to date. True if the attempt counts."""
        result = visit.result
        if visit.card_failed:
            return self._card_failed(ticket, visit)
        if visit.disturbed:
            ticket.disturbances += 1
            if ticket.disturbances < DISTURBANCES * ticket.task.repeat:
                ticket.wanted += 1
                return False
        ticket.suspect = False
        ticket.results.append(result)
        if len(ticket.results) == 1 and visit.launched:
            ticket.wanted += ticket.task.repeat - 1
            if second_card and not ticket.wanted and not result.status.well:
                self._confirmed[ticket.family] += is_harmful(visit)
                within = self._confirmed[ticket.family] <= _HANGS_CONFIRMED
                ticket.wanted = int(within or not is_harmful(visit))
        return True

    def breaker(self, cards: int) -> str:
        """Why the whole run must stop, if it must. Many functions can wedge cards at once, as
        through a compiler's bug, and their suspects would be confirmed too late."""
        if len(self._lost) < max(_CARDS_PER_RUN, cards / 2):
            return ""
        return f"{len(self._lost)} of {cards} cards failed under cases, so the rest were spared"

    def _card_failed(self, ticket: Ticket, visit: Visit) -> bool:
        result = visit.result
        ticket.cards_lost.append(result.device)
        self._lost.add(result.device)
        guilty = len(ticket.cards_lost) >= _CARDS_PER_CASE + (not ticket.suspect)
        if guilty:
            self._convict(ticket, result)
        else:
            ticket.wanted += 1
            ticket.suspect = True
            self._suspects.append(ticket)
        if self._convicted >= _CARD_KILLERS:
            for other in (each for each in self._suspects if each.suspect):
                why = f"{other.cards_lost[-1]} failed under {other.task.case.id}"
                self.banned.setdefault(other.family, f"{why}, and too many are lost to risk more")
        return guilty

    def _convict(self, ticket: Ticket, result: Result) -> None:
        case, cards = ticket.task.case, " and ".join(ticket.cards_lost)
        ticket.results.append(harming_cards(case, result, ticket.cards_lost))
        ticket.wanted, ticket.suspect = 0, False
        self._convicted += 1
        self.banned[ticket.family] = f"{case.id} took {cards} down, so its function was stopped"
