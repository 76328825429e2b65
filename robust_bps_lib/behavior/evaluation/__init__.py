"""A target policy's value from a log.

estimate     `evaluate`: the mean of the episodes' estimates, and its interval
situations   matches the log's states and actions with the caller's tables
moves        reduces the rows to each episode's estimate, and to sums for the two below
splicing     the variance that lies in episodes too rare to be in the log
blind_spots  actions of the target that the log never or seldom tries
"""
