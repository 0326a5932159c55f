"""After an attempt: does it count, and does the case need another?"""

from collections import Counter

from msgspec.structs import replace

from harness.execute.verdict import not_run
from harness.fleet.supervisor import Visit
from harness.fleet.ticket import Ticket
from harness.results import Finding, Kind, Status

DISTURBANCES = 3  # a case that is killed this often is itself the cause, as by eating all memory
_CARDS_PER_CASE = 2  # one may have been bad already
_CARD_KILLERS = 2  # after this many, no further suspect is given a second card
_HANGS_CONFIRMED = 3  # of one function: each costs a card its whole timeout


def is_harmful(visit: Visit) -> bool:
    return visit.card_failed or visit.result.status in (Status.HANG, Status.CRASH)


class Blame:
    def __init__(self) -> None:
        self.banned: dict[str, str] = {}  # family: why its other cases must not run
        self._confirmed: Counter[str] = Counter()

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

    def _card_failed(self, ticket: Ticket, visit: Visit) -> bool:
        case, result = ticket.task.case, visit.result
        ticket.cards_lost.append(result.device)
        cards = " and ".join(ticket.cards_lost)
        if ticket.suspect and len(ticket.cards_lost) >= _CARDS_PER_CASE:
            message = f"{cards} failed their canaries after this case"
            finding = Finding(kind=Kind.DEVICE_ERROR, message=message, source=case.place)
            status = Status.CRASH if result.status.well else result.status
            ticket.results.append(
                replace(result, status=status, findings=(*result.findings, finding))
            )
            ticket.wanted, ticket.suspect = 0, False
            self.banned[ticket.family] = f"{case.id} took {cards} down, so its function was stopped"
            return True
        if len(self.banned) >= _CARD_KILLERS:
            why = f"{cards} failed under it, and too many cards are lost to risk another"
            ticket.results.append(not_run(case, why))
            ticket.wanted = 0
        else:
            ticket.wanted += 1
            ticket.suspect = True
        return False
