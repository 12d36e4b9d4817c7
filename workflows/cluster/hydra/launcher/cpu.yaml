# feat run -m job.yaml seed=0,1,2 --config-dir workflows/cluster hydra/launcher=cpu
defaults:
  - submitit_slurm

partition: null        # null leaves a setting to the cluster's default
account: null
cpus_per_task: 2       # states run side by side, so give each a core or more
mem_gb: 4
timeout_min: 45        # the wall time of one stint; max_minutes counts over all stints
signal_delay_s: 120    # this long before the wall time, the job saves and requeues itself
max_num_timeout: 20    # at most this often
array_parallelism: 64  # jobs at once
additional_parameters:
  requeue: true        # on pre-emption too
setup: []              # shell lines to run first, such as "module load python"
