"""What a launch costs: exact counts, and an estimate of its cycles.

Each pipe keeps its own time, and a signal carries the time of its post (pipes.py). So the time at
which the last pipe of a block is done is the length of the critical path through that block.

- `prices.py` tells how long one op keeps its pipe busy, from the bytes that it touches.
- `schedule.py` puts the blocks on the cores of a card.
- `counts.py` adds up ops, instructions and bytes.
- `timeline.py` keeps every op and every stall, for those who ask.
"""
