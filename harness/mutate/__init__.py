"""`pto-harness mutate`: how many single faults in the templates or passes do the cases catch?"""
