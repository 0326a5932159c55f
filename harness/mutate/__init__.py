"""`pto-harness mutate`: how many single faults in the tile templates do the cases catch?"""
