"""Keep devices busy with cases, and survive whatever a case or a card does.

fleet        one queue over all devices                 (front end's process)
  supervisor   one device: its lock and its canary      (a Ray actor, or the front end's process)
    runner       deadlines, output, replacing a worker
      parent       has the toolchain imported; forks    (own process, new or a warm copy)
        worker       runs jobs; killed at will          (own process)
"""
