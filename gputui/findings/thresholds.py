"""Every number that a rule compares against, with where it comes from. Unattributed ones are our own judgement."""

from gputui.base.units import GIB, MIB

PATIENCE_SECONDS = 120.0

# Idle means that every sample is zero, judged per GPU, as in Princeton's Job Defense Shield.
# A GPU "was working" after this many seconds' worth of full load, or a tenth of the patience if that is less.
WORK_SECONDS = 1.5
# Shares of one core.
SPINNING_CPU_PERCENT = 50
ASLEEP_CPU_PERCENT = 0.5
ONE_CORE_PERCENT = (90, 115)

# Princeton's jobstats remarks on a mean under 25%.
LOW_UTILIZATION_PERCENT = 25
# The Digital Research Alliance of Canada suggests a slice under half the compute and half the memory.
HALF_UTILIZATION_PERCENT = 50
HALF_MEMORY = 0.5
MEMORY_HEADROOM = 1.2
# Means span up to this many patiences, so that one checkpoint does not decide them.
MEAN_PATIENCES = 5
# Usable memory of common MIG slices and cards, smallest first.
SIZES = (
    (4.75 * GIB, "a 1g.5gb MIG slice"),
    (9.5 * GIB, "a 1g.10gb MIG slice"),
    (15 * GIB, "a 16 GB card (T4, V100)"),
    (19.5 * GIB, "a 20 GB MIG slice (2g.20gb, 3g.20gb)"),
    (22 * GIB, "a 24 GB card (L4, A10)"),
    (39.25 * GIB, "a 40 GB card (A100) or a 3g.40gb MIG slice"),
    (44.5 * GIB, "a 48 GB card (L40S, A40)"),
    (79 * GIB, "an 80 GB card (A100, H100)"),
    (139 * GIB, "a 141 GB card (H200)"),
)

# Job Defense Shield's example: utilization of at least 60% with SM activity of at most 30%.
HIGH_UTILIZATION_PERCENT = 60
LOW_SM_ACTIVITY_PERCENT = 30
LOW_POWER_SHARE = 0.5

# Links and clocks drop at idle, so they are judged only from here up.
LOADED_PERCENT = 20
THROTTLED_CLOCK_SHARE = 0.95
STRAGGLER_CLOCK_SHARE = 0.85
STRAGGLER_POWER_LIMIT_SHARE = 0.95

# Memory grows steadily if each of a window's parts grows at a fair share of the whole window's rate.
GROWTH_PATIENCES = (1, 5, 25)  # the longer windows catch a leak that comes once an epoch
LOADING_PERCENT = 5
GROWTH_PARTS = 4
GROWTH_EVENNESS = 0.4
GROWTH_LEAST_BYTES = 16 * MIB
GROWTH_FULL_WITHIN_SECONDS = 2 * 86400

# An Xid is an instant; this is how long it stays active.
APPLICATION_XID_SECONDS = 600
HARDWARE_XID_SECONDS = 86400
