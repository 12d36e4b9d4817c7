#!/bin/bash
# Repeats of one job as a Slurm array, a seed for each task. From the environment that has feat:
#
#   sbatch repeats.sbatch job.yaml runs/repeats [OVERRIDE ...]
#   feat report runs/repeats
#
# Each task has a folder of its own, so it resumes when it is requeued or the array is submitted again.
#SBATCH --job-name=feat
#SBATCH --array=0-3
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=45
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=feat-%A_%a.log
##SBATCH --partition=gpu
##SBATCH --gres=gpu:1
set -u

job=${1:?give a job file} folder=${2:?give an output folder} seed=$SLURM_ARRAY_TASK_ID
shift 2
max_restarts=20

# Slurm sends USR1 two minutes before the wall time, and TERM on pre-emption or scancel. feat saves on TERM.
out_of_time=false
feat run "$job" "$@" "seed=$seed" "output=$folder/seed=$seed" &
run=$!
trap 'out_of_time=true; kill -TERM "$run"' USR1
trap 'kill -TERM "$run"' TERM

# A signal ends `wait` early, so wait again until feat has gone.
while kill -0 "$run" 2>/dev/null; do wait "$run"; done
wait "$run"
status=$?

if $out_of_time && ((status == 143 && ${SLURM_RESTART_COUNT:-0} < max_restarts)); then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$seed"
fi
exit "$status"
