"""The method: synthesize, check, judge, refine and rank. Start reading at `loop`."""
