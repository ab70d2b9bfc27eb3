"""Every number that a rule compares against, with its evidence. Unattributed ones are our own judgement.

"The traces" are the public logs of real GPUs that docs/findings.md describes.
"""

from gputui.base.units import MIB

PATIENCE_SECONDS = 120.0
# No verdict rests on fewer samples, however far apart they are.
LEAST_SAMPLES = 6

# What a GPU is doing

# A rank that writes a checkpoint still reads up to 5% in the traces, at idle power.
RESTING_PERCENT = 5
SPINNING_PERCENT = 95
# One waiting kernel reads 100 without a break. This is asked for where power is the only evidence.
UNBROKEN_PERCENT = 99
# Decoding token by token moves a fifth of the bandwidth or more. A hot laptop's slow job moved 3 to 6%.
STILL_MEMORY_PERCENT = 1
# NCCL waits on up to 32 SMs, which is a quarter of an H100's.
SPINNING_SM_PERCENT = 25
SPINNING_CLOCK_SHARE = 0.5
# Waiting H100s drew 148 to 165 W against 120 W idle, and a waiting TITAN X 100 W against 78 W.
NEAR_IDLE_FACTOR = 1.3
NEAR_IDLE_SHARE = 0.2  # of the way from idle to the limit
# Shares of the power limit, or of the highest draw seen, for a card whose idle level is unknown.
# Healthy traces are near 100% and under 35% of their limit in less than 1% of their samples.
SPINNING_POWER_SHARE = 0.33
STILL_MEMORY_POWER_SHARE = 0.45  # it also moves no memory; the TITAN X waited at 40%
STOPPED_MEMORY_POWER_SHARE = 0.6  # and it did before
# Idle power is taken from three readings in a row that agree this well.
LEVEL_POWER_SPREAD = 1.05
HIGHEST_IDLE_SHARE = 0.5
# About the least that a CUDA context takes.
CONTEXT_BYTES = 200 * MIB
# Short spikes reach twice a card's limit. A reported 588 W on a 35 W card is a broken sensor.
IMPOSSIBLE_POWER_FACTOR = 3
