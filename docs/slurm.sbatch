#!/usr/bin/env bash
# One run on two nodes of two GPUs: sbatch docs/slurm.sbatch --config=bp4d_to_disfa
#SBATCH --job-name=audd
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=6
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# One task for each GPU. Five minutes before the time limit the run saves and stops: submit the
# same command again to go on. A job that the scheduler preempts and requeues goes on by itself.
srun --kill-on-bad-exit audd train "$@"
