"""Batches: many iterations of a loop, or many blocks, run at once as array operations.

A batch changes nothing until all of it has run and proved its iterations independent. On any
doubt it is dropped and they run one by one, so both ways give the same values and findings.

1. After one plain iteration, `loops.py` guesses that each carried number keeps its step, and runs
   the body once for the whole batch. Local addresses, sizes and branches must agree throughout.
2. Each iteration gets its own copy of the local bytes that it writes (`private.py`).
3. Stores to GM wait until `commit.py` has shown that the iterations are independent.
4. The syncs and accesses are replayed through the plain checks, until the clocks repeat. Every
   iteration is replayed if GM may hold a new race, or if there is a listener.
5. The counts of one iteration are multiplied, and `timing.py` moves the pipes' times to the end.

Iterations may depend on each other in three ways: through a sum in UB (`recurrence.py`), a sum in
L0C (`sums.py`), or atomic stores (`commit.py`). Outside a batch, `vector_scopes.py` saves time.
"""
