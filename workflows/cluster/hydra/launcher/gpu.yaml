# feat run -m job.yaml device=cuda seed=0,1,2 --config-dir workflows/cluster hydra/launcher=gpu
defaults:
  - cpu  # the settings not given here

partition: gpu
gres: gpu:1
cpus_per_task: 4
mem_gb: 16
setup: []  # such as "module load cuda"
