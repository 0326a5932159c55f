"""From a red case to the commit that broke it, with many commits on trial at once."""
