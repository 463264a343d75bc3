"""The search for one team that does well on a whole data set. `loop.py` holds the method."""
