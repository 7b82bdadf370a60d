"""Output privacy: the suppression of groups of fewer than k = `privacy.min_count` records.

Private and pooled runs apply these rules to the same parties' tables. With k = 1 no rule applies.
"""
