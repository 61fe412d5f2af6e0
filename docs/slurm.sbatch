#!/usr/bin/env bash
# One run on two nodes of two GPUs: sbatch docs/slurm.sbatch --config=bp4d_to_disfa
#SBATCH --job-name=audd
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=6
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# One task for each GPU. Five minutes before the time limit the run saves and stops: submit the
# same command again to go on. Some versions of srun don't inherit the job's --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit audd train "$@"
status=$?

# A preempted run saves and ends in its grace time, and Slurm before 24.05 would not requeue it.
if ((status)) && scontrol show job "$SLURM_JOB_ID" | grep -q ' PreemptTime=[0-9]'; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
