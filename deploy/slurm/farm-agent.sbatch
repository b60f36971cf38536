#!/usr/bin/env bash
# One farm agent as a Slurm job. Run `farm join` with an agent's token once, on a login node.
#
#   sbatch --gpus=1 farm-agent.sbatch                 one GPU, with the cores to compile for it
#   sbatch --array=1-8 --gpus=1 farm-agent.sbatch     eight of those
#   sbatch --exclusive -c 64 farm-agent.sbatch        the CPU of a node that has no GPU
#
# Further arguments go to `farm agent`.
#
#SBATCH --job-name=farm-agent
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --requeue
# The agent drains when it gets this signal, before the time is up.
#SBATCH --signal=B:TERM@60

exec farm agent --idle-exit 5m --label "slurm=$SLURM_JOB_PARTITION" "$@"
