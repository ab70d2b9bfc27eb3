"""Every number that a finding, a verdict or advice turns on, with its evidence.

Unattributed ones are our own judgement. "The traces" are the public logs of real GPUs that docs/findings.md describes.
"""

from gputui.base.units import GIB, MIB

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
NEAR_IDLE_FACTOR = 1.35
NEAR_IDLE_SHARE = 0.15  # of the way from idle to the limit
# Shares of the power limit, or of the highest draw seen, for a card whose idle level is unknown.
# Healthy traces are near 100% and under 35% of their limit in less than 1% of their samples.
SPINNING_POWER_SHARE = 0.33
STILL_MEMORY_POWER_SHARE = 0.45  # it also moves no memory; the TITAN X waited at 40%
STOPPED_MEMORY_POWER_SHARE = 0.6  # and it did before
# Idle power is taken from this many readings in a row that agree this well.
LEVEL_READINGS = 3
LEVEL_POWER_SPREAD = 1.05
HIGHEST_IDLE_SHARE = 0.5
# About the least that a CUDA context takes.
CONTEXT_BYTES = 200 * MIB
# Drivers before 510 report up to this much of their own as used, and a context with its libraries stays under it.
MORE_THAN_A_CONTEXT_BYTES = 1 * GIB
# A context on a GPU that a process never uses is small beside what it holds elsewhere.
STRAY_CONTEXT_SHARE = 0.25
# A desktop's programs are listed as C+G too, and seldom hold this much.
RENDERING_JOB_BYTES = 4 * GIB
# A desktop alone keeps a card under this.
IN_USE_PERCENT = 10
# Links and clocks drop at idle, and loading a model reads up to 15% in the traces.
LOADED_PERCENT = 20

# Which job has a GPU

# Where no process is listed: the load of one that has ended lingers for a sample or two.
LEAST_LOADED_SAMPLES = 3
LET_GO_SHARE = 0.25  # of its peak memory, under which such a job has ended
JOINING_PATIENCES = 0.5  # within which GPUs that come into use are one job
REASSIGN_PATIENCES = 0.25  # between two looks, while no process comes or goes
# Hosts' samples arrive a little apart, and their clocks differ.
LATE_HOST_SECONDS = 30
# A GPU that a job gets within this of leaving another is a further one, and not that one's successor.
GPU_CHANGE_SECONDS = 60

# Start-up. Lengths are in patiences, so that `check` can judge in half a minute.

# Training runs in the traces hold memory at 0% for two to six minutes first, with a blip or two of work.
YOUNG_PATIENCES = 3  # of the process's age
NEW_ON_THE_GPU_PATIENCES = 2  # of its time on the GPU, which follows its imports
WORK_PATIENCES = 1 / 24  # of full load; the traces' blips add up to less than half of that
WARM_UP_PATIENCES = 0.2  # shorter work, followed by a long pause, may still be part of the set-up
MOST_WORK_FROM_A_SAMPLE = 0.6  # of that, however long the sample stands for
LIGHT_WORK_PATIENCES = 0.5  # of any load without a break
LOADING_PATIENCES = 0.25  # since its memory last grew by this factor
LOADING_FACTOR = 1.01
LEAST_BURSTS = 5
# A set-up that took longer gets a note.
LONG_SET_UP_PATIENCES = 5

# Pauses

# Means span this long, so that one checkpoint does not decide them.
WINDOW_PATIENCES = 5
WINDOW_SAMPLES = 40
SEGMENT_PATIENCES = 0.25  # the grain of a timeline
CHANCE_OF_A_FALSE_STALL = 1e-5
# A job works in rare bursts if it is busy for less than this share of its time, and this long at a go.
RARE_BURSTS_SHARE = 0.25
BURST_PATIENCES = 2
# Such a job has stalled only after this many times its longest earlier pause.
UNUSUAL_PAUSE_FACTOR = 3
# One GPU that rests for this share of the time seen has stopped, even before a window has passed.
LONG_REST_SHARE = 0.5
# Samples that end in a pause of this length may have caught the start of a stall.
DOUBTFUL_PAUSE_PATIENCES = 0.5
LIVE_LOG_PATIENCES = 0.5  # since it was last written
# A log that is nearly as old as its process only ever held its first lines.
FIRST_LINES_SHARE = 0.9
LOG_SLACK_SECONDS = 10  # it is looked at every few seconds
DOING_PATIENCES = 0.5  # over which a process is called asleep or spinning
# Shares of one core.
SPINNING_CPU_PERCENT = 50
ASLEEP_CPU_PERCENT = 0.5
# Memory with no process. Where the driver's own part is unknown it can be over 1 GiB, as in one trace.
LEFTOVER_BYTES = 512 * MIB
LEFTOVER_WITH_RESERVED_BYTES = 2 * GIB

# Waiting

WAITING_NOTE_SHARE = 0.2
WAITING_WARNING_SHARE = 0.5
# A rank is named only if it was awaited for this share of the waiting.
BLAME_SHARE = 0.125
# Healthy ranks in the traces read 72 to 100% in the same second.
SLOW_RANK_PERCENT = 70
FAST_RANK_PERCENT = 90
# Waiting drew up to a quarter more than idling, so ranks that do equal work are this close.
SAME_WORK_POWER_FACTOR = 1.25
AT_THE_LIMIT_SHARE = 0.9
# A job that lost this share of its time to stalls or waits is not also underused or shallow.
MAIN_TROUBLE_SHARE = 0.2
# A note that held for less of a job's time than this was about a phase, and is left out of its report.
PASSING_SHARE = 0.1
ANOTHER_PHASE_PERCENT = 10  # of utilization, between a part of a job and the whole
# A finding that hovers around its threshold is held for this long after it last held.
HELD_PATIENCES = 0.25
HELD_SAMPLES = 5
# A trouble that comes back is announced again once it has lasted this many times as long as before.
MUCH_WORSE_FACTOR = 2

# Sizing

# Princeton's jobstats gives 50% as its target, and the Digital Research Alliance of Canada suggests a slice under it.
HALF_UTILIZATION_PERCENT = 50
# A starved job is mostly at 0% with bursts to 100%. A small one never gets this high.
BURST_PERCENT = 80
HEADROOM = 1.2
# The next size of GPU down has about this share of the memory.
SMALLER_GPU_SHARE = 0.6
SMALLER_SLICE_SHARE = 0.8  # a slice of the same name has up to 13% less than it says
NEARLY_FULL_SHARE = 0.95
# What else would fit on a GPU goes by its means over this long, so that one checkpoint does not decide.
ROOM_MEAN_SECONDS = 120
# A job's share of working time flatters it if its utilization is under this part of that.
FLATTERING_SHARE = 0.5
# By their manuals, JAX reserves 75% of a GPU's memory, vLLM 90% and TensorFlow nearly all. A context comes on top.
JAX_SHARES = (0.74, 0.78)
RESERVED_NEARLY_ALL_SHARE = 0.88
FLAT_MEMORY_SHARE = 0.99  # of its peak, which it had before it worked
JAX_FLAT_MEMORY_SHARE = 0.97  # it leaves room for kernels and workspaces that are loaded later
# A shorter run says little about what a whole one needs.
RELIABLE_SECONDS = 60
# A shorter look at a job that goes on cuts nothing from its request.
TELLING_SECONDS = 300
RAN_OUT_FACTOR = 2  # since by how much it ran out is unknown
# The example of Princeton's Job Defense Shield: utilization of at least 60% with SM activity of at most 30%.
HIGH_UTILIZATION_PERCENT = 60
LOW_SM_ACTIVITY_PERCENT = 30
LOW_POWER_SHARE = 0.5
# Above this, memory is the limit, however little the SMs do.
MEMORY_BOUND_PERCENT = 60
SHALLOW_WAITING_SHARE = 0.05  # at most

# What limits a busy GPU

# NVIDIA's DCGM guide gives these as the most that the tensor cores and DRAM reach.
HIGHEST_MATH_PERCENT = 93  # taken for FP32 and FP64 too
HIGHEST_DRAM_PERCENT = 80
# Harvard's Kempner Institute calls a job tensor-heavy, or memory-bound, from here on.
LIMITING_PERCENT = 50
# Over the next pipe, each as a share of its highest. Healthy training in the traces has 1.35: tensor 58%, DRAM 37%.
CLEAR_LEAD_FACTOR = 1.2
# Where no pipe is known. The same training keeps memory busy for 48% of the time, without being bound by it.
LIMITING_TRAFFIC_PERCENT = 80
LIMITING_POWER_SHARE = 0.95
# Speculative decoding in the traces, with 24% of its SMs active, keeps memory busy for 19% of the time.
LIGHT_MEMORY_PERCENT = 30
# A pipe that never got this busy has no graph.
IDLE_PIPE_PERCENT = 10

# Precision. Princeton's jobstats notes an AI job with no tensor activity, or with any FP64.

# The FP16 pipe is no sign of mixed precision: it reads 0 in the traces, where the tensor cores read 4 to 58%.
RESTING_TENSOR_PERCENT = 3
# Training in bf16 uses the FP32 pipe too, for its sums and its optimizer. This much is matrix products.
BUSY_FP32_PERCENT = 40
BUSY_FP64_PERCENT = 20  # the Kempner Institute's mark

# Why a GPU is starved

BUSY_CORES_SHARE = 0.85
ACTIVE_WORKER_PERCENT = 5  # loggers and idle pools stay below it
# Workers that outnumber the cores this much lack them too, even if other programs take most of the time.
CROWDED_WORKERS_PER_CORE = 2
CROWDED_CORES_SHARE = 0.3
BLOCKED_SHARE = 0.4
BLOCKED_SAMPLES = 12  # over which a process's own share is smoothed
ONE_CORE_PERCENT = (90, 115)

# Speed

THROTTLED_CLOCK_SHARE = 0.95
# A healthy card at its power cap ran at half its clock in the traces. A stuck GB10 was reported at 27%.
STUCK_CLOCK_SHARE = 0.35
# Under a lighter load, a desktop card lowers its clock by itself.
STUCK_CLOCK_LOAD_PERCENT = 60
STRAGGLER_CLOCK_SHARE = 0.85
# A cap slows healthy cards too. A V100 held to half its limit was reported at 59% of its peers' clock.
CAPPED_STRAGGLER_CLOCK_SHARE = 0.65
# Two makers' cards of one model differ a little: 370 and 390 W in one public log.
STRAGGLER_POWER_LIMIT_SHARE = 0.9

# Memory grows steadily if each of a window's parts grows at a fair share of the whole window's rate.

GROWTH_PATIENCES = (1, 5, 25)  # the longer windows catch a leak that comes once an epoch
GROWTH_PARTS = 4
GROWTH_EVENNESS = 0.4
GROWTH_SEEN_SHARE = 0.99  # of the window, since memory may have jumped in a gap
GROWTH_LEAST_BYTES = 16 * MIB
GROWTH_FULL_WITHIN_SECONDS = 2 * 86400  # or doubled, where the size of the GPU is unknown

# Progress

# The log's rhythm is known after this many advances, and its pace after this long.
LEAST_ADVANCES = 3
USUAL_PACE_PATIENCES = 1.5
LEAST_STEPS = 10  # for the log's own rate to count, since the first include the start-up
OVERRUN_FACTOR = 1.05  # of the time left; estimates waver
# A job that is this many times further on than its age and pace allow has resumed from a checkpoint.
RESUMED_FACTOR = 3
SKIPPING_FACTOR = 10  # steps this much quicker than those after them were skipped, not done
# Under mixed precision a step or two may overflow. Either of these is more than that.
MANY_BAD_LOSSES = 20
LEAST_BAD_LOSSES = 3
BAD_LOSS_PATIENCES = 0.25
# A job has slowed if each of these parts, of a patience or several reports, is under this share of its pace.
SLOWED_PARTS = 3
ADVANCES_IN_A_PART = 4
SLOWED_SHARE = 2 / 3
# What counts as having changed with it.
NOTICEABLE_SHARE = 0.85
NOTICEABLE_PROCESSES = 0.4  # more, on average
# With no step for this long on a resting GPU, the time to go gives way to that fact.
STANDSTILL_SECONDS = 60
# Of a job that is known only from Slurm and its log.
LONG_SILENCE_SECONDS = 600

# Hardware. An Xid is an instant, and this is how long its finding stays active.

APPLICATION_XID_SECONDS = 600
HARDWARE_XID_SECONDS = 86400
# One fault raises several Xids within seconds, and firmware that hangs goes on repeating its own.
INCIDENT_SECONDS = 60
REPEATED_XID_SECONDS = 600

# Profiles. Shares are of a process's samples, of which five seconds give 200, good to seven points.
PROFILES_ADDED = 5  # the latest of each process, since one may fall on a checkpoint
BLAMED_SHARE = 0.2
SURELY_BLAMED_SHARE = 0.1  # that is left once hidden waits for the GPU are allowed for
# Of the GPU's time: the host's work costs nothing while that has enough to do.
BLAMED_IDLE_SHARE = 0.15
STANDSTILL_SHARE = 0.95
ONE_FUNCTION_SHARE = 0.8  # of an activity, for that function to be named alone
# Ranks are shown as one while their shares differ by less than this.
ALIKE_DIFFERENCE = 0.2
ALIKE_DEVIATIONS = 3.5  # so that few samples do not part equal ranks by chance
UNLIKE_DIFFERENCE = 0.9  # however few the samples

# Why a run ended. Older evidence than this is not its cause.

FATAL_FAULT_SECONDS = 900  # the other ranks wait ten minutes for the one that a fault has killed
FATAL_EVENT_SECONDS = 120  # torchrun gives the other ranks 30 s to stop
# Samples that stop this long before their job did have not seen its end.
LAST_MOMENTS_SECONDS = 120

# Which GPU, or which element of an array, is the odd one

FEWEST_PEERS = 3  # of two that differ, neither is the odd one
ODD_SHARE = 0.2  # of the usual value
# However small the usual value is, a smaller difference than these is none.
ODD_PERCENT = 10
ODD_WATTS = 20
ODD_BYTES = 1 * GIB
ODD_SECONDS = 60

# Whether two runs differ

FEWEST_STRETCHES = 5
VARIATION_DEVIATIONS = 2  # which hold nearly all of a run's stretches
LEAST_VARIATION_SHARE = 0.02  # however steady a run is, the next one differs a little
MOST_STRETCHES = 10  # long ones, since neighbouring samples are much alike
LEAST_STRETCH_SECONDS = 5
LEAST_STRETCH_SAMPLES = 2
MOST_FOREIGN_PERCENT = 10  # of utilization, past which a GPU's power is not this job's
LEAST_METERED_SHARE = 0.9  # of the time, for a figure of power

# Whether a GPU is free

# More than an idle card reports as used, and less than any CUDA context takes.
EMPTY_BYTES = 64 * MIB
# A desktop keeps a card at a few percent and takes up to 2 GiB. A game takes more.
DESKTOP_MOST_PERCENT = 20
DESKTOP_MOST_BYTES = 4 * GIB
DESKTOP_MOST_SHARE = 1 / 3
DESKTOP_UNLISTED_BYTES = 512 * MIB  # frame buffers, which no process accounts for
# On driver 570 an idle slice shows 36 MiB for each unit of compute: 107 MiB for a 3g.40gb.
IDLE_BYTES_A_UNIT = 48 * MIB
