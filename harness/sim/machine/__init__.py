"""The model of the hardware: cores, memories, pipes and the checks. It defines no op."""
